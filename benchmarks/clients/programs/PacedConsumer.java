import java.io.FileOutputStream;
import java.io.PrintStream;
import java.math.BigDecimal;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** paced_consumer.py on Kafka's own client, with the same arguments and the same log. */
public class PacedConsumer implements ConsumerRebalanceListener {
    private static final long MAX_CATCH_UP_MS = 5000;

    private final CountDownLatch stop = new CountDownLatch(1);
    private final CountDownLatch closed = new CountDownLatch(1);
    private final PrintStream file;
    private long freeAt;

    private PacedConsumer(String folder) throws Exception {
        file = new PrintStream(new FileOutputStream(folder + "/" + ProcessHandle.current().pid() + ".log", true));
    }

    public static void main(String[] arguments) throws Exception {
        var settings = new Properties();
        for (var setting : List.of(arguments).subList(3, arguments.length)) {
            var parts = setting.split("=", 2);
            settings.put(parts[0], parts[1]);
        }
        settings.put("bootstrap.servers", System.getenv("TIDEGATE_BROKERS"));
        settings.put("group.id", System.getenv("TIDEGATE_GROUP"));
        var program = new PacedConsumer(arguments[0]);
        Runtime.getRuntime().addShutdownHook(new Thread(program::stopAndWait));
        try {
            program.log("started");
            if (!program.stop.await(Long.parseLong(arguments[2]), TimeUnit.SECONDS)) {
                program.consume(settings, Math.round(1000 / Double.parseDouble(arguments[1])));
            }
        } finally {
            program.closed.countDown();
        }
    }

    private void consume(Properties settings, long workMs) throws InterruptedException {
        var bytes = new ByteArrayDeserializer();
        try (var consumer = new KafkaConsumer<>(settings, bytes, bytes)) {
            consumer.subscribe(List.of(System.getenv("TIDEGATE_TOPICS").split(",")), this);
            while (stop.getCount() > 0) {
                // A batch is always finished, since closing commits all of it.
                for (var event : consumer.poll(Duration.ofMillis(500))) {
                    long earliest = Math.max(event.timestamp(), System.currentTimeMillis() - MAX_CATCH_UP_MS);
                    freeAt = Math.max(freeAt, earliest) + workMs;
                    Thread.sleep(Math.max(freeAt - System.currentTimeMillis(), 0));
                    var partition = event.topic() + "-" + event.partition();
                    log("handled " + partition + " " + event.offset() + " " + seconds(event.timestamp()));
                }
            }
        }
    }

    private void stopAndWait() {
        stop.countDown();
        try {
            closed.await(30, TimeUnit.SECONDS);
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
        }
    }

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        freeAt = System.currentTimeMillis();
        log("assigned" + names(partitions));
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        log("revoked" + names(partitions));
    }

    private void log(String words) {
        file.print(seconds(System.currentTimeMillis()) + " " + words + "\n");
    }

    private static String names(Collection<TopicPartition> partitions) {
        var names = new StringBuilder();
        partitions.forEach(partition -> names.append(' ').append(partition));
        return names.toString();
    }

    private static String seconds(long milliseconds) {
        return BigDecimal.valueOf(milliseconds, 3).toPlainString();
    }
}
