# Clicks on Globo.com (Moreira, Ferreira and da Cunha, 2018). For non-commercial use.
job: personal
output: ../../out/news
as_of: 2017-10-08T15:00
k: 10
new_within_days: 2
events: ${COLDREC_DATA}/news/events.parquet
catalog: ${COLDREC_DATA}/news/catalog.csv
fields:
  section: {kind: category}
