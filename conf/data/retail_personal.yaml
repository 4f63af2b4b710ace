# Online Retail (Chen, Sain and Guo, 2012; UCI Machine Learning Repository), by customer.
job: personal
output: ../../out/retail_personal
as_of: 2011-07-31
k: 10
events:
  path: ${COLDREC_DATA}/retail
  columns: {user_id: CustomerID, item_id: StockCode, time: InvoiceDate}
  where: quantity > 0.0 and unitprice > 0.0 and stockcode rlike '^[0-9]'
catalog: {from_log: true}
fields:
  description: {kind: text}
evaluation: {horizon_days: 21}
