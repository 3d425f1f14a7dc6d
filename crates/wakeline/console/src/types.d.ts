// The API's answers, as docs/api.md describes them. Times that are numbers count microseconds since 1970.

export interface Summary {
  version: string;
  state: string;
  generation: number;
  started_at: number;
  updated_at: number;
  servers: { name: string; kind: string; address: string }[];
  sources: Source[];
  flows: Flow[];
}

export interface Health {
  name: string;
  state: string;
  position: string | null;
  lag_seconds: number;
  error: { cause: string; fix: string | null } | null;
}

export interface Source extends Health {
  log_bytes: number;
  source_bytes: number;
  beyond_budget: boolean;
  leader: string | null;
  standby: string | null;
}

export interface Counters {
  changes: number;
  drift: number;
  collisions: number;
  quarantined: number;
}

export interface Flow extends Health, Counters {
  kind: string;
  source: string;
  target: string;
  lag_bytes: number;
  changes_per_second: number;
  tables: Record<"total" | "pending" | "copying" | "live" | "degraded" | "stale", number>;
  copy: Copy | null;
}

export interface Copy {
  rows_copied: number;
  rows_estimated: number | null;
  rows_per_second: number | null;
  seconds_left: number | null;
}

export interface Track {
  name: string;
  points: Record<string, number>[];
}

export interface History {
  step_seconds: number;
  sources: Track[];
  flows: Track[];
}

export interface List<T> {
  total: number | null;
  more: boolean;
  items: T[];
}

export interface Table extends Copy, Counters {
  flow: string;
  name: string;
  state: string;
  rule_uses: Record<string, number>;
}

export interface PastError {
  flow: string;
  is_source: boolean;
  cause: string;
  fix: string | null;
  began_at: number;
  ended_at: number | null;
}

export interface Registration {
  server: string;
  name: string;
  table: string;
  version: number;
  tag: string;
  status: string;
  condense: string;
  columns: string[];
  key: string[];
}

export interface CondenseFile {
  job: string;
  set: number;
  path: string;
  registration: string;
  tag: string;
  condense: string;
  records: number;
  bytes: number;
  closed_at: string;
  gap: string | null;
}

export interface Party {
  server: string;
  written_at: string | null;
  transaction: number | string | null;
  row: [column: string, value: string | null][] | null;
}

export interface Collision {
  id: number;
  found_at: string;
  found_on: string;
  state: string;
  kind: string;
  table: string;
  key: string;
  winner: Party;
  loser: Party;
}

export interface Quarantined {
  subscription: string;
  table: string;
  key: string;
  operation: string;
  committed_at: number;
  error: string | null;
}

export interface DifferingKey {
  key: string;
  difference: string;
  columns: string[];
}

export interface Comparison {
  subscription: string;
  table: string;
  source_rows: number;
  target_rows: number;
  differing: number;
  keys: DifferingKey[];
  in_flight: number;
  pending: number;
  pending_keys: DifferingKey[];
  quarantined: number;
  repaired: boolean;
  not_compared: string[];
  problem: string | null;
  skipped: string | null;
  remark: string | null;
  /** Where the rows were not compared, but published anew. */
  topic?: string;
}

export interface AvailableColumn {
  name: string;
  type: string;
  nullable: boolean;
}

export interface Available {
  name: string;
  key: string[];
  rows: number | null;
  bytes: number | null;
  problems: string[];
  fixes: string[];
  columns: AvailableColumn[];
}

export interface Finding {
  severity: string;
  server: string;
  table: string | null;
  problem: string;
  fix: string;
  sql: string[];
}

export interface Verdict {
  valid: boolean;
  text: string;
  addition: string;
  variables: string[];
  findings: Finding[];
}
