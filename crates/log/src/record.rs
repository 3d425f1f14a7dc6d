//! The records inside a frame: a kind byte, then fields packed as varints and counted bytes.

use wakeline_core::ibm::Lsn;
use wakeline_core::{Change, Context, Micros, Offset, Row};

use crate::Checkpoint;

const CONTEXT: u8 = 1;
const RESUME: u8 = 2;
const REGISTRATION: u8 = 3;
const INSERT: u8 = 4;
const UPDATE: u8 = 5;
const UPDATE_WITH_OLD: u8 = 6;
const DELETE: u8 = 7;
const TRUNCATE: u8 = 8;
const INTERRUPTION: u8 = 9;
const COMMIT: u8 = 10;

/// The flags of a context.
const SKIPS_CASCADES: u8 = 1;
const HAS_INTENT: u8 = 2;
const HAS_AUTHOR: u8 = 4;

/// A registration's number within one segment: how many registration records precede its own.
pub(crate) type Slot = u32;

#[derive(Clone, Copy)]
pub(crate) enum Record<'a> {
    Context(Context<'a>),
    /// The current context again, at the start of a frame that continues a transaction.
    Resume(Context<'a>),
    /// As JSON.
    Registration(&'a [u8]),
    Change(Slot, Change<'a>),
    Truncate(&'a [[u8; 4]]),
    Interruption(Slot, &'a str),
    Commit(Commit<'a>),
}

#[derive(Clone, Copy)]
pub(crate) struct Commit<'a> {
    pub counter: u64,
    pub offset: Offset,
    pub time: Micros,
    pub proof: &'a [u8],
}

impl Commit<'_> {
    /// Reuses the checkpoint's allocation.
    #[inline]
    pub fn store_in(self, checkpoint: &mut Checkpoint) {
        checkpoint.sequence.counter = self.counter;
        checkpoint.position.offset = self.offset;
        self.proof.clone_into(&mut checkpoint.position.proof);
        checkpoint.time = self.time;
    }
}

/// Turns an encoded context record into a resume record.
pub(crate) fn make_resume(context: &mut [u8]) {
    context[0] = RESUME;
}

impl<'a> Record<'a> {
    #[inline(always)]
    pub fn append_to(self, bytes: &mut Vec<u8>) {
        let mut out = Encoder(bytes);
        match self {
            Self::Context(context) => out.kind(CONTEXT).context(context),
            Self::Resume(context) => out.kind(RESUME).context(context),
            Self::Registration(json) => out.kind(REGISTRATION).bytes(json),
            Self::Change(slot, change) => match change {
                Change::Insert { new } => out.kind(INSERT).number(slot).bytes(new.0),
                Change::Update { old: None, new } => out.kind(UPDATE).number(slot).bytes(new.0),
                Change::Update { old: Some(old), new } => {
                    out.kind(UPDATE_WITH_OLD).number(slot).bytes(old.0).bytes(new.0)
                }
                Change::Delete { old } => out.kind(DELETE).number(slot).bytes(old.0),
            },
            Self::Truncate(slots) => out.kind(TRUNCATE).bytes(slots.as_flattened()),
            Self::Interruption(slot, cause) => out.kind(INTERRUPTION).number(slot).bytes(cause.as_bytes()),
            Self::Commit(Commit { counter, offset, time, proof }) => {
                out.kind(COMMIT).number(counter).number(offset.0).time(time).bytes(proof)
            }
        };
    }

    /// Takes one record off the front of `bytes`; `None` if they do not start with one.
    #[inline(always)]
    pub fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let mut input = Decoder(bytes);
        let record = match *input.0.split_off_first()? {
            CONTEXT => Self::Context(input.context()?),
            RESUME => Self::Resume(input.context()?),
            REGISTRATION => Self::Registration(input.bytes()?),
            INSERT => Self::Change(input.number()?, Change::Insert { new: input.row()? }),
            UPDATE => Self::Change(input.number()?, Change::Update { old: None, new: input.row()? }),
            UPDATE_WITH_OLD => {
                Self::Change(input.number()?, Change::Update { old: Some(input.row()?), new: input.row()? })
            }
            DELETE => Self::Change(input.number()?, Change::Delete { old: input.row()? }),
            TRUNCATE => match input.bytes()?.as_chunks() {
                (slots, []) => Self::Truncate(slots),
                _ => return None,
            },
            INTERRUPTION => Self::Interruption(input.number()?, input.text()?),
            COMMIT => Self::Commit(Commit {
                counter: input.number()?,
                offset: Offset(input.number()?),
                time: input.time()?,
                proof: input.bytes()?,
            }),
            _ => return None,
        };
        *bytes = input.0;
        Some(record)
    }
}

struct Encoder<'a>(&'a mut Vec<u8>);

impl Encoder<'_> {
    #[inline]
    fn kind(&mut self, kind: u8) -> &mut Self {
        self.0.push(kind);
        self
    }

    #[inline]
    fn number(&mut self, number: impl Into<u128>) -> &mut Self {
        let mut rest = number.into();
        while rest >= 0x80 {
            self.0.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.0.push(rest as u8);
        self
    }

    #[inline]
    fn time(&mut self, time: Micros) -> &mut Self {
        self.0.extend_from_slice(&time.0.to_le_bytes());
        self
    }

    #[inline]
    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.number(bytes.len() as u64).0.extend_from_slice(bytes);
        self
    }

    #[inline]
    fn context(&mut self, context: Context<'_>) -> &mut Self {
        self.number(context.offset.0).number(context.transaction).time(context.time);
        let flags = if context.skips_cascades { SKIPS_CASCADES } else { 0 };
        let has_author = context.server != 0 || !context.author.is_empty();
        let flags = if has_author { flags | HAS_AUTHOR } else { flags };
        self.bytes(context.origin.as_bytes());
        match context.intent {
            Some(intent) => self.number(flags | HAS_INTENT).number(intent.0),
            None => self.number(flags),
        };
        if has_author { self.number(context.server).bytes(context.author.as_bytes()) } else { self }
    }
}

struct Decoder<'a>(&'a [u8]);

impl<'a> Decoder<'a> {
    #[inline(always)]
    fn number<T: TryFrom<u128>>(&mut self) -> Option<T> {
        let (mut number, mut shift) = (0, 0);
        loop {
            let byte = *self.0.split_off_first()?;
            number |= u128::from(byte & 0x7f).checked_shl(shift)?;
            if byte < 0x80 {
                return number.try_into().ok();
            }
            shift += 7;
        }
    }

    #[inline]
    fn time(&mut self) -> Option<Micros> {
        Some(Micros(i64::from_le_bytes(*self.0.split_off(..8)?.first_chunk()?)))
    }

    #[inline(always)]
    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length: usize = self.number()?;
        self.0.split_off(..length)
    }

    #[inline(always)]
    fn row(&mut self) -> Option<Row<'a>> {
        self.bytes().map(Row)
    }

    #[inline]
    fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }

    #[inline]
    fn context(&mut self) -> Option<Context<'a>> {
        let (offset, transaction) = (Offset(self.number()?), self.number()?);
        let (time, origin, flags) = (self.time()?, self.text()?, self.number::<u8>()?);
        // The fields of a later release's flag would be taken for records.
        (flags & !(SKIPS_CASCADES | HAS_INTENT | HAS_AUTHOR) == 0).then_some(())?;
        let intent = if flags & HAS_INTENT == 0 { None } else { Some(Lsn(self.number()?)) };
        let (server, author) = if flags & HAS_AUTHOR == 0 { (0, "") } else { (self.number()?, self.text()?) };
        Some(Context {
            offset,
            transaction,
            time,
            origin,
            skips_cascades: flags & SKIPS_CASCADES != 0,
            intent,
            server,
            author,
        })
    }
}

#[test]
fn a_context_with_an_unknown_flag_is_no_record() {
    let mut bytes = Vec::new();
    Record::Context(Context::default()).append_to(&mut bytes);
    assert!(Record::take(&mut &bytes[..]).is_some());
    *bytes.last_mut().unwrap() = 8;
    assert!(Record::take(&mut &bytes[..]).is_none());
}
