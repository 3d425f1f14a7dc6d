SET GLOBAL gtid_purged = '89b163d0-088d-11f2-8e9b-02fc00000001:1-50'
;;
SET sql_log_bin = 0
;;
CREATE TABLE `_wakeline_floor` (
  `version` bigint NOT NULL AUTO_INCREMENT,
  PRIMARY KEY (`version`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci ROW_FORMAT=DYNAMIC
;;
CREATE TABLE `_wakeline_origin` (
  `connection` bigint unsigned NOT NULL,
  `origin` varbinary(255) NOT NULL,
  PRIMARY KEY (`connection`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci ROW_FORMAT=DYNAMIC
;;
CREATE TABLE `_wakeline_subscriptions` (
  `subscription` varbinary(1024) NOT NULL,
  `revision` bigint NOT NULL,
  `checkpoint` longtext NOT NULL,
  PRIMARY KEY (`subscription`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci ROW_FORMAT=DYNAMIC
;;
INSERT INTO `_wakeline_subscriptions` VALUES (x'626f74682e6261636b', 6, '{"format":1,"capture":"wakeline_local_d427720a","history":"sqlite","sequence":{"epoch":1,"counter":8},"position":{"offset":"32","proof":"219b62a29171dbd2"},"time":1799101456584000,"applied":"31","needs":{}}')
;;
INSERT INTO `_wakeline_subscriptions` VALUES (x'696e77617264', 15, '{"format":1,"capture":"wakeline_local_d427720a","history":"sqlite","sequence":{"epoch":1,"counter":7},"position":{"offset":"26","proof":"bafdf3072e0e4471"},"time":1799101453450000}')
;;
CREATE TABLE `_wakeline_tables` (
  `subscription` varbinary(1024) NOT NULL,
  `target_table` varbinary(1024) NOT NULL,
  `document` longtext NOT NULL,
  PRIMARY KEY (`subscription`,`target_table`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci ROW_FORMAT=DYNAMIC
;;
INSERT INTO `_wakeline_tables` VALUES (x'626f74682e6261636b', x'74776f2d7761793a2073746f636b', '{"format":1,"epoch":0,"table":{"name":{"schema":"","name":"stock"},"engine":"sqlite","columns":[{"name":"id","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":true,"default":{"value":"counter","native":""},"generated":null,"uncaptured":false},{"name":"note","type":{"text":{"length":null,"padded":false}},"native":"TEXT","strays":"any_value","nullable":true,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"amount","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false}],"key":["id"],"indexes":[],"foreign_keys":[],"prerequisites":[],"options":"","before_images":true,"incarnation":"17","lineage":"4290409716899 \"id\", \"note\", \"amount\""},"layout":{"columns":[{"name":"id","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":true,"default":{"value":"counter","native":""},"generated":null,"uncaptured":false},{"name":"note","type":{"text":{"length":null,"padded":false}},"native":"TEXT","strays":"any_value","nullable":true,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"amount","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false}],"key":[0]}}')
;;
INSERT INTO `_wakeline_tables` VALUES (x'626f74682e6261636b', x'74776f2d7761793a2077616b656c696e655f736861646f775f73746f636b5f3466383036303564', '{"format":1,"epoch":0,"table":{"name":{"schema":"","name":"wakeline_shadow_stock_4f80605d"},"engine":"sqlite","columns":[{"name":"k1","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"version","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"origin","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"replaced_version","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"replaced_origin","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"generation_version","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"generation_origin","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"transaction_id","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"written_at","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"deleted","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"resolved","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"c1","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":true,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"message","type":"bytes","native":"BLOB","strays":"any_value","nullable":true,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false}],"key":["k1"],"indexes":[],"foreign_keys":[],"prerequisites":[],"options":"WITHOUT ROWID","before_images":true,"incarnation":"20","lineage":"15635020415167 \"k1\", \"version\", \"origin\", \"replaced_version\", \"replaced_origin\", \"generation_version\", \"generation_origin\", \"transaction_id\", \"written_at\", \"deleted\", \"resolved\", \"c1\", \"message\""},"layout":{"columns":[{"name":"k1","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"version","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"origin","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"replaced_version","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"replaced_origin","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"generation_version","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"generation_origin","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"transaction_id","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"written_at","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"deleted","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"resolved","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"c1","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":true,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"message","type":"bytes","native":"BLOB","strays":"any_value","nullable":true,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false}],"key":[0]}}')
;;
INSERT INTO `_wakeline_tables` VALUES (x'696e77617264', x'73686f702e6974656d73', '{"format":1,"state":"live","cause":null,"created":true,"linked":true,"source":{"name":{"schema":"","name":"items"},"engine":"sqlite","columns":[{"name":"id","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":true,"default":{"value":"counter","native":""},"generated":null,"uncaptured":false},{"name":"name","type":{"text":{"length":null,"padded":false}},"native":"TEXT","strays":"any_value","nullable":true,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"amount","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":true,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false}],"key":["id"],"indexes":[],"foreign_keys":[],"prerequisites":[],"options":"","before_images":true,"incarnation":"2","lineage":"7952358282279 \"id\", \"name\", \"amount\""},"layout":{"columns":[{"name":"id","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":true,"default":{"value":"counter","native":""},"generated":null,"uncaptured":false},{"name":"name","type":{"text":{"length":null,"padded":false}},"native":"TEXT","strays":"any_value","nullable":true,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"amount","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":true,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false}],"key":[0]},"incarnation":"2027-01-04 22:24:13","rows_copied":3,"drift":0,"quarantined":1,"map":{},"rules":{},"root":135782247281381973,"stamp":135782247281381973,"targets":["id","name","amount"],"retired":[],"copied_at":"1","resyncs":false,"is_remade":false}')
;;
CREATE TABLE `items` (
  `id` bigint NOT NULL AUTO_INCREMENT,
  `name` longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin,
  `amount` bigint DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `refusal` (`amount`)
) ENGINE=InnoDB AUTO_INCREMENT=5 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin ROW_FORMAT=DYNAMIC
;;
INSERT INTO `items` VALUES (1, 'één', 10)
;;
INSERT INTO `items` VALUES (2, 'two', 20)
;;
INSERT INTO `items` VALUES (3, NULL, 30)
;;
CREATE TABLE `kinds` (
  `id` int NOT NULL,
  `n` decimal(12,3) DEFAULT NULL,
  `f` double DEFAULT NULL,
  `t` varchar(9) DEFAULT NULL,
  `b` longblob,
  `d` date DEFAULT NULL,
  `at` datetime(6) DEFAULT NULL,
  `h` time DEFAULT NULL,
  `bits` bit(9) DEFAULT b'100000001',
  `e` enum('a','é') DEFAULT 'é',
  `l` varchar(9) CHARACTER SET latin1 COLLATE latin1_swedish_ci DEFAULT 'ÿ',
  `j` json DEFAULT (_utf8mb4'{"a": 1}'),
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci
;;
INSERT INTO `kinds` VALUES (1, -12.500, 0.1, 'één', x'00ff', '2024-02-29', '2024-02-29 23:59:59', '12:30:00', 257, 'é', 'ÿ', '{"a": 1}')
;;
INSERT INTO `kinds` VALUES (2, NULL, NULL, 'later', NULL, NULL, NULL, NULL, 257, 'é', 'ÿ', '{"a": 1}')
;;
CREATE TABLE `stock` (
  `id` int NOT NULL,
  `note` varchar(9) DEFAULT NULL,
  `amount` int NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci
;;
INSERT INTO `stock` VALUES (1, 'winner', 13)
;;
INSERT INTO `stock` VALUES (2, 'first', 10)
;;
CREATE TABLE `wakeline_conflict` (
  `id` bigint NOT NULL,
  `state` varchar(20) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  `table_name` longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  `document` longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin ROW_FORMAT=DYNAMIC
;;
INSERT INTO `wakeline_conflict` VALUES (1799101456960420, 'resolved', 'shop.stock', '{"format":1,"id":1799101456960420,"state":"resolved","server":"server","table":{"schema":"shop","name":"stock"},"key":"id=1","subject":"58d4a48ee8f6f13cb9d2efd47ce07e00","kind":"update-update","winner":{"server":"local","stamp":{"version":1799101453450000,"origin":1589767124},"written_at":1799101453450000,"transaction":null,"row":[["id","1"],["note","winner"],["amount","12"]]},"loser":{"server":"server","stamp":{"version":1799101453362379,"origin":1928814995},"written_at":1799101453362379,"transaction":null,"row":[["id","1"],["note","loser"],["amount","11"]]},"restorable":{"columns":[["id","int"],["note","varchar(9) character set utf8mb4"],["amount","int"]],"key":[0],"counters":[2],"cells":"0000000131000000056c6f736572000000023131"}}')
;;
CREATE TABLE `wakeline_guard_6700ec8a4694e857` (
  `k1` int NOT NULL,
  PRIMARY KEY (`k1`),
  CONSTRAINT `Wakeline two-way table: use DELETE (6700ec8a4694e857)` FOREIGN KEY (`k1`) REFERENCES `stock` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci ROW_FORMAT=DYNAMIC
;;
CREATE TABLE `wakeline_mesh` (
  `id` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  `kind` varchar(40) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  `document` longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin ROW_FORMAT=DYNAMIC
;;
INSERT INTO `wakeline_mesh` VALUES ('79173e8f0559025708eaeed88bb8ec29', 'table', '{"format":1,"table":{"schema":"shop","name":"stock"},"shadow":{"schema":"shop","name":"wakeline_shadow_stock_4f80605d"},"subscriptions":["both"],"is_unfinished":false,"is_created":false,"is_related":true,"epoch":0,"has_joined":true,"start":"79228162514264337593543950368","merged":{},"purges":{}}')
;;
INSERT INTO `wakeline_mesh` VALUES ('89898c5adc1044b09cba2df257fd1cec', 'server', '{"format":1,"number":1928814995,"probe":0,"purge":{"probe":0,"floor":0}}')
;;
INSERT INTO `wakeline_mesh` VALUES ('b1e3799b4986a02e0bda8b8be3ab7f22', 'direction', '{"format":1,"direction":"both.back","applied":"26","seen":"26","probe":0}')
;;
CREATE TABLE `wakeline_quarantine` (
  `subscription` varchar(100) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin NOT NULL,
  `number` bigint NOT NULL,
  `format` bigint DEFAULT NULL,
  `target_table` longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin,
  `row_key` longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin,
  `error` longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin,
  `committed_at` datetime(6) DEFAULT NULL,
  `transaction_id` bigint DEFAULT NULL,
  `layout` longtext CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin,
  `old_row` longblob,
  `new_row` longblob,
  PRIMARY KEY (`subscription`,`number`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin ROW_FORMAT=DYNAMIC
;;
INSERT INTO `wakeline_quarantine` VALUES ('inward', 0, 1, 'shop.items', 'id=4', 'Duplicate entry ''10'' for key ''items.refusal''', '2027-01-04 22:24:13.419', 0, '0724255c', NULL, x'000000090100000000000000040000000803726566757365640000000901000000000000000a')
;;
CREATE TABLE `wakeline_shadow_stock_4f80605d` (
  `k1` int NOT NULL,
  `version` bigint NOT NULL,
  `origin` bigint NOT NULL,
  `replaced_version` bigint NOT NULL,
  `replaced_origin` bigint NOT NULL,
  `generation_version` bigint NOT NULL,
  `generation_origin` bigint NOT NULL,
  `transaction_id` bigint NOT NULL,
  `written_at` bigint NOT NULL,
  `deleted` bigint NOT NULL,
  `resolved` bigint NOT NULL,
  `c1` int DEFAULT NULL,
  `message` longblob,
  PRIMARY KEY (`k1`),
  KEY `deleted` (`deleted`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci ROW_FORMAT=DYNAMIC COMMENT='Wakeline shadow 10970f134f80605d'
;;
INSERT INTO `wakeline_shadow_stock_4f80605d` VALUES (1, 1799101453450000, 1589767124, 0, 0, 0, 0, 0, 1799101453450000, 0, 0, NULL, NULL)
;;
INSERT INTO `wakeline_shadow_stock_4f80605d` VALUES (3, 1799101457792877, 1928814995, 0, 0, 0, 0, 0, 1799101457792877, 1, 0, 10, NULL)
;;
SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION'
;;
CREATE TRIGGER `_wakeline_shadow_2332e0a18b00f20e_46e8403afd0c2451` AFTER DELETE ON `stock` FOR EACH ROW BEGIN
  DECLARE wakeline_clock, wakeline_above, wakeline_stayed BIGINT DEFAULT 0;
  DECLARE wakeline_asked DATETIME(6);
  IF @wakeline_bypass_shadows IS NULL THEN
    SET wakeline_clock = TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6));
    INSERT INTO `shop`.`wakeline_shadow_stock_4f80605d` (k1, version, origin, replaced_version, replaced_origin, generation_version, generation_origin, transaction_id, written_at, deleted, resolved, c1) VALUES (OLD.`id`, GREATEST(wakeline_clock, wakeline_above), 1928814995, 0, 0, 0, 0, 0, wakeline_clock, 1, 0, OLD.`amount`)
      ON DUPLICATE KEY UPDATE replaced_version = version, replaced_origin = origin, version = GREATEST(wakeline_clock, version + 1), origin = 1928814995, transaction_id = 0, written_at = wakeline_clock, deleted = 1, resolved = 0, message = NULL, c1 = OLD.`amount`;
  END IF;
END
;;
SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION'
;;
CREATE TRIGGER `_wakeline_shadow_2332e0a18b00f20e_56de5ca35067ae03` AFTER INSERT ON `stock` FOR EACH ROW BEGIN
  DECLARE wakeline_clock, wakeline_above, wakeline_stayed BIGINT DEFAULT 0;
  DECLARE wakeline_asked DATETIME(6);
  IF @wakeline_bypass_shadows IS NULL THEN
    SET wakeline_clock = TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6));
    SET wakeline_asked = SYSDATE(6);
    INSERT INTO `shop`.`_wakeline_floor` VALUES (NULL); SET wakeline_above = LAST_INSERT_ID();
    DELETE FROM `shop`.`_wakeline_floor` WHERE version = wakeline_above;
    INSERT INTO `shop`.`wakeline_shadow_stock_4f80605d` (k1, version, origin, replaced_version, replaced_origin, generation_version, generation_origin, transaction_id, written_at, deleted, resolved, c1) VALUES (NEW.`id`, GREATEST(wakeline_clock, wakeline_above), 1928814995, 0, 0, GREATEST(wakeline_clock, wakeline_above), 1928814995, 0, wakeline_clock, 0, 0, NULL)
      ON DUPLICATE KEY UPDATE replaced_version = version, replaced_origin = origin, generation_version = GREATEST(wakeline_clock, version + 1), generation_origin = 1928814995, version = GREATEST(wakeline_clock, version + 1), origin = 1928814995, transaction_id = 0, written_at = wakeline_clock, deleted = 0, resolved = 0, message = NULL, c1 = NULL;
    IF ROW_COUNT() = 1 AND ABS(TIMESTAMPDIFF(MICROSECOND, wakeline_asked, SYSDATE(6))) >= 100000 THEN
      INSERT INTO `shop`.`_wakeline_floor` VALUES (NULL); SET wakeline_above = LAST_INSERT_ID();
    DELETE FROM `shop`.`_wakeline_floor` WHERE version = wakeline_above;
      UPDATE `shop`.`wakeline_shadow_stock_4f80605d` SET replaced_version = version, replaced_origin = origin, generation_version = wakeline_above, version = wakeline_above WHERE k1 = NEW.`id` AND version < wakeline_above;
    END IF;
  END IF;
END
;;
SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION'
;;
CREATE TRIGGER `_wakeline_shadow_2332e0a18b00f20e_991125f9ce9ef67e` AFTER UPDATE ON `stock` FOR EACH ROW BEGIN
  DECLARE wakeline_clock, wakeline_above, wakeline_stayed BIGINT DEFAULT 0;
  DECLARE wakeline_asked DATETIME(6);
  IF @wakeline_bypass_shadows IS NULL THEN
    SET wakeline_clock = TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6));
    IF NEW.`id` = OLD.`id` THEN INSERT INTO `shop`.`wakeline_shadow_stock_4f80605d` (k1, version, origin, replaced_version, replaced_origin, generation_version, generation_origin, transaction_id, written_at, deleted, resolved, c1) VALUES (NEW.`id`, GREATEST(wakeline_clock, wakeline_above), 1928814995, 0, 0, 0, 0, 0, wakeline_clock, 0, 0, NULL)
      ON DUPLICATE KEY UPDATE replaced_version = version, replaced_origin = origin, version = GREATEST(wakeline_clock, version + 1), origin = 1928814995, transaction_id = 0, written_at = wakeline_clock, deleted = 0, resolved = 0, message = NULL, c1 = NULL; ELSE BEGIN DECLARE CONTINUE HANDLER FOR 1146 BEGIN END;
      SELECT COUNT(*) INTO wakeline_stayed FROM `shop`.`stock` AS t WHERE t.`id` = OLD.`id` AND t.`id` = OLD.`id` LOCK IN SHARE MODE; END;
    IF wakeline_stayed = 0 THEN INSERT INTO `shop`.`wakeline_shadow_stock_4f80605d` (k1, version, origin, replaced_version, replaced_origin, generation_version, generation_origin, transaction_id, written_at, deleted, resolved, c1) VALUES (OLD.`id`, GREATEST(wakeline_clock, wakeline_above), 1928814995, 0, 0, 0, 0, 0, wakeline_clock, 1, 0, OLD.`amount`)
      ON DUPLICATE KEY UPDATE replaced_version = version, replaced_origin = origin, version = GREATEST(wakeline_clock, version + 1), origin = 1928814995, transaction_id = 0, written_at = wakeline_clock, deleted = 1, resolved = 0, message = NULL, c1 = OLD.`amount`; SET wakeline_asked = SYSDATE(6);
    INSERT INTO `shop`.`_wakeline_floor` VALUES (NULL); SET wakeline_above = LAST_INSERT_ID();
    DELETE FROM `shop`.`_wakeline_floor` WHERE version = wakeline_above;
    INSERT INTO `shop`.`wakeline_shadow_stock_4f80605d` (k1, version, origin, replaced_version, replaced_origin, generation_version, generation_origin, transaction_id, written_at, deleted, resolved, c1) VALUES (NEW.`id`, GREATEST(wakeline_clock, wakeline_above), 1928814995, 0, 0, GREATEST(wakeline_clock, wakeline_above), 1928814995, 0, wakeline_clock, 0, 0, NULL)
      ON DUPLICATE KEY UPDATE replaced_version = version, replaced_origin = origin, generation_version = GREATEST(wakeline_clock, version + 1), generation_origin = 1928814995, version = GREATEST(wakeline_clock, version + 1), origin = 1928814995, transaction_id = 0, written_at = wakeline_clock, deleted = 0, resolved = 0, message = NULL, c1 = NULL;
    IF ROW_COUNT() = 1 AND ABS(TIMESTAMPDIFF(MICROSECOND, wakeline_asked, SYSDATE(6))) >= 100000 THEN
      INSERT INTO `shop`.`_wakeline_floor` VALUES (NULL); SET wakeline_above = LAST_INSERT_ID();
    DELETE FROM `shop`.`_wakeline_floor` WHERE version = wakeline_above;
      UPDATE `shop`.`wakeline_shadow_stock_4f80605d` SET replaced_version = version, replaced_origin = origin, generation_version = wakeline_above, version = wakeline_above WHERE k1 = NEW.`id` AND version < wakeline_above;
    END IF; END IF; END IF;
  END IF;
END