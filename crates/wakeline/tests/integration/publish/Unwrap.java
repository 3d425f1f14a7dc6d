import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.debezium.transforms.ExtractNewRecordState;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.apache.kafka.common.utils.Utils;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.storage.SimpleHeaderConverter;

/**
 * Reads messages as a sink of Kafka Connect would. For each line of the file, it prints one with the
 * key's hash, and the key, the event and the unwrapped row as Connect has understood them.
 */
public class Unwrap {
    static byte[] bytes(JsonNode text) {
        return text.isNull() ? null : text.asText().getBytes(StandardCharsets.UTF_8);
    }

    public static void main(String[] arguments) throws Exception {
        var json = new ObjectMapper();
        var converter = new JsonConverter();
        converter.configure(Map.of("schemas.enable", "true"), false);
        var plain = new JsonConverter();
        plain.configure(Map.of("schemas.enable", "false"), false);
        var unwrap = new ExtractNewRecordState<SinkRecord>();
        unwrap.configure(Map.of("add.headers", "op,table,source.ts_ms"));
        for (var line : Files.readAllLines(Path.of(arguments[0]))) {
            var message = json.readTree(line);
            var topic = message.get("topic").asText();
            var rawKey = bytes(message.get("key"));
            var key = converter.toConnectData(topic, rawKey);
            var value = converter.toConnectData(topic, bytes(message.get("value")));
            var record = new SinkRecord(topic, 0, key.schema(), key.value(), value.schema(), value.value(), 0);
            var header = new SimpleHeaderConverter().toConnectHeader(topic, "wakeline", bytes(message.get("header")));
            record.headers().add("wakeline", header);
            var row = unwrap.apply(record);
            var understood = json.createObjectNode().put("header", header.value().toString());
            understood.put("hash", rawKey == null ? 0 : Utils.toPositive(Utils.murmur2(rawKey)));
            var parts = Map.of(
                "key", record.newRecord(topic, 0, null, null, key.schema(), key.value(), null),
                "event", record,
                "row", row == null ? record.newRecord(topic, 0, null, null, null, null, null) : row);
            for (var part : parts.entrySet()) {
                var text = plain.fromConnectData(topic, part.getValue().valueSchema(), part.getValue().value());
                understood.put(part.getKey(), text == null ? "null" : new String(text, StandardCharsets.UTF_8));
            }
            System.out.write(json.writeValueAsBytes(understood));
            System.out.println();
        }
    }
}
