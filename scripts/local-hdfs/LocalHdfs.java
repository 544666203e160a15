import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;

/** An active and a standby NameNode and two DataNodes, on loopback, with blocks of 1 MiB. */
public class LocalHdfs {
    public static void main(String[] arguments) throws Exception {
        Path home = Path.of(arguments[0]);
        Configuration settings = new HdfsConfiguration();
        settings.setInt("dfs.blocksize", 1 << 20);
        settings.setBoolean("dfs.namenode.delegation.token.always-use", true);
        settings.setBoolean("dfs.client.block.write.replace-datanode-on-failure.best-effort", true);
        settings.setInt("dfs.heartbeat.interval", 1);
        MiniDFSCluster cluster = new MiniDFSCluster.Builder(settings, home.resolve("data").toFile())
            .nnTopology(MiniDFSNNTopology.simpleHATopology()).numDataNodes(2).build();
        cluster.transitionToActive(0);
        cluster.waitActive(0);

        String facts = "";
        for (int node = 0; node < 2; node++) {
            facts += "webhdfs://127.0.0.1:" + cluster.getNameNode(node).getHttpAddress().getPort() + "\n";
        }
        facts += "hdfs://127.0.0.1:" + cluster.getNameNodePort(0) + "\n";
        Files.move(Files.writeString(home.resolve("draft"), facts), home.resolve("urls"), StandardCopyOption.ATOMIC_MOVE);

        // It lives as long as its list of addresses does. Tests create the other file.
        for (Path order = home.resolve("stop-datanode"); Files.exists(home.resolve("urls")); Thread.sleep(20)) {
            if (Files.exists(order)) {
                cluster.stopDataNode(0);
                Files.delete(order);
            }
        }
        Runtime.getRuntime().halt(0);
    }
}
