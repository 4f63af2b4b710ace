# Online Retail (Chen, Sain and Guo, 2012), by basket: one file of invoice lines for each day.
job: items
output: ../../out/retail
as_of: 2011-07-31
k: 10
events:
  path: ${COLDREC_DATA}/retail
  columns: {user_id: InvoiceNo, item_id: StockCode, time: InvoiceDate}
  where: quantity > 0.0 and unitprice > 0.0 and stockcode rlike '^[0-9]'
catalog: {from_log: true}
fields:
  description: {kind: text}
evaluation: {min_count: 10, horizon_days: 21}
