import java.sql.*;
import java.time.*;
import java.util.*;

/** Uses the JDBC driver as a BI tool does, and prints each result as a label and its rows. */
public class Client {
  static void print(String label, ResultSet rows, String... columns) throws SQLException {
    while (rows.next()) {
      StringJoiner line = new StringJoiner("\t").add(label);
      for (String column : columns) line.add(String.valueOf(rows.getString(column)));
      System.out.println(line);
    }
  }

  static void describe(DatabaseMetaData meta) throws SQLException {
    print("schema", meta.getSchemas(), "TABLE_SCHEM");
    print("table", meta.getTables(null, "public", "%", new String[] {"TABLE"}), "TABLE_NAME");
    print("column", meta.getColumns(null, "public", "sales", "%"), "COLUMN_NAME", "TYPE_NAME");
    print("key", meta.getPrimaryKeys(null, "public", "sales"), "COLUMN_NAME");
    print("key", meta.getImportedKeys(null, "public", "sales"), "FKCOLUMN_NAME");
    print("key", meta.getIndexInfo(null, "public", "sales", false, false), "INDEX_NAME");
    print("type", meta.getTypeInfo(), "TYPE_NAME");
    meta.getSQLKeywords();
    print("catalog", meta.getCatalogs(), "TABLE_CAT");
  }

  public static void main(String[] arguments) throws SQLException {
    try (Connection connection = DriverManager.getConnection(arguments[0], "analyst", "")) {
      describe(connection.getMetaData());
      connection.setReadOnly(true);
      connection.setAutoCommit(false);
      connection.setTransactionIsolation(Connection.TRANSACTION_REPEATABLE_READ);
      ResultSetMetaData probe = connection.createStatement().executeQuery("SELECT * FROM sales WHERE 1 <> 1").getMetaData();
      System.out.println("probe\t" + probe.getColumnCount() + "\t" + probe.getColumnTypeName(1));

      // After five runs the driver keeps the statement on the server, and takes its results in binary.
      PreparedStatement daily = connection.prepareStatement(arguments[1]);
      daily.setFetchSize(2);
      for (int run = 0; run < 8; ++run) {
        daily.setTimestamp(1, Timestamp.from(Instant.parse("2026-03-28T12:00:00Z")));
        daily.setDate(2, java.sql.Date.valueOf("2026-04-01"));
        daily.setString(3, "O'Hara");
        daily.setInt(4, run - 3);
        for (ResultSet rows = daily.executeQuery(); rows.next(); ) {
          System.out.println(String.join("\t", "run " + run, "" + rows.getObject(1, OffsetDateTime.class).toInstant(),
              "" + rows.getLong(2), rows.getBigDecimal(3).toPlainString(), "" + rows.getObject(4)));
        }
      }
      connection.commit();

      PreparedStatement visits = connection.prepareStatement("SELECT count(*) FROM visits WHERE \"at\" >= ? AND \"at\" < ?");
      visits.setTimestamp(1, Timestamp.valueOf("2026-03-28 12:30:00"));
      visits.setObject(2, LocalDateTime.parse("2026-03-30T01:00"));
      print("visits", visits.executeQuery(), "count");
      try {
        connection.createStatement().executeQuery("SELECT * FROM sales");
      } catch (SQLException error) {
        System.out.println("error\t" + error.getSQLState());
      }
      connection.rollback();
      System.out.println("valid\t" + connection.isValid(5));
    }
  }
}
