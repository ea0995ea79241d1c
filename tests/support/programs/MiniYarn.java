import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;

/** A resource manager and one node manager on loopback. It writes yarn-site.xml once they are up. */
public class MiniYarn {
    public static void main(String[] arguments) {
        try {
            run();
        } catch (Throwable error) {
            error.printStackTrace();
        }
        System.exit(1); // its threads would keep it alive
    }

    private static void run() throws Exception {
        Configuration conf = new YarnConfiguration();
        for (String service : new String[] {"resourcemanager", "nodemanager", "timeline-service"}) {
            conf.set("yarn." + service + ".hostname", "localhost");
            conf.set("yarn." + service + ".bind-host", "127.0.0.1");
        }
        conf.set("yarn.minicluster.yarn.nodemanager.resource.memory-mb", "16384");
        conf.set("yarn.nodemanager.disk-health-checker.enable", "false");
        conf.set("yarn.nodemanager.vmem-check-enabled", "false");
        conf.set("yarn.nodemanager.pmem-check-enabled", "false");
        conf.set("yarn.scheduler.capacity.root.queues", "default");
        conf.set("yarn.scheduler.capacity.root.default.capacity", "100");
        MiniYARNCluster cluster = new MiniYARNCluster("yarn", 1, 1, 1);
        cluster.init(conf);
        cluster.start();
        cluster.waitForNodeManagersToConnect(60_000);
        try (OutputStream file = Files.newOutputStream(Path.of("written.xml"))) {
            cluster.getConfig().writeXml(file);
        }
        Files.move(Path.of("written.xml"), Path.of("yarn-site.xml"));
        Thread.sleep(3_600_000);
    }
}
