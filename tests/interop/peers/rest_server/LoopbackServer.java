// The fixture's classes are visible only inside their package.
package org.apache.iceberg.rest;

import java.io.FileReader;
import java.net.InetSocketAddress;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import org.apache.iceberg.CatalogUtil;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.server.Server;

/** Iceberg's REST fixture, whose own launcher listens on every interface. Takes a port and a properties file. */
public class LoopbackServer {
  public static void main(String[] arguments) throws Exception {
    var file = new Properties();
    try (var reader = new FileReader(arguments[1])) {
      file.load(reader);
    }
    Map<String, String> settings = new HashMap<>();
    file.stringPropertyNames().forEach(name -> settings.put(name, file.getProperty(name)));

    var backend = CatalogUtil.buildIcebergCatalog("backend", settings, null);
    var adapter = new RESTServerCatalogAdapter(new RESTCatalogServer.CatalogContext(backend, settings));
    var handler = new ServletContextHandler();
    handler.addServlet(new ServletHolder(new RESTCatalogServlet(adapter)), "/*");

    var server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])));
    server.setHandler(handler);
    server.start();
    server.join();
  }
}
