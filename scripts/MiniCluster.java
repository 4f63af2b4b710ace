import java.io.FileOutputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;

/** HDFS, and with "yarn" YARN too, on loopback. It runs until its standard input closes. */
public class MiniCluster {
  public static void main(String[] arguments) throws Exception {
    Path folder = Path.of(arguments[0]);
    Configuration conf = new YarnConfiguration();
    conf.set(MiniDFSCluster.HDFS_MINIDFS_BASEDIR, folder.resolve("dfs").toString());
    conf.set("dfs.datanode.hostname", "127.0.0.1");
    MiniDFSCluster dfs = new MiniDFSCluster.Builder(conf).numDataNodes(1).build();
    dfs.waitActive();
    if (arguments.length > 1) {
      for (String role : new String[] {"resourcemanager", "nodemanager", "timeline-service"}) {
        conf.set("yarn." + role + ".hostname", "127.0.0.1");
        conf.set("yarn." + role + ".bind-host", "127.0.0.1");
      }
      conf.set("yarn.minicluster.yarn.nodemanager.resource.memory-mb", "16384");
      conf.set("yarn.nodemanager.disk-health-checker.enable", "false");
      conf.set("yarn.scheduler.capacity.root.queues", "default");
      conf.set("yarn.scheduler.capacity.root.default.capacity", "100");
      conf.set("yarn.scheduler.capacity.maximum-am-resource-percent", "1");
      MiniYARNCluster yarn = new MiniYARNCluster("coldrec", 1, 1, 1);
      yarn.init(conf);
      yarn.start();
      conf = yarn.getConfig();
    }
    conf.unset("net.topology.node.switch.mapping.impl"); // a class that only the tests have
    for (String name : new String[] {"core-site.xml", "yarn-site.xml"}) {
      try (OutputStream site = new FileOutputStream(folder.resolve(name).toFile())) {
        conf.writeXml(site);
      }
    }
    Files.writeString(folder.resolve("ready"), dfs.getURI().toString());
    System.in.read();
    Runtime.getRuntime().halt(0);
  }
}
