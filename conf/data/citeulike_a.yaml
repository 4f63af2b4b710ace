# citeulike-a, titles only (Wang and Blei, KDD 2011), as ALDI splits it (Huang et al., SIGIR 2023).
# For embeddings, add --set fields.title.embed=true.
job: personal
output: ../../out/citeulike_a
k: 20
events: ${COLDREC_DATA}/citeulike_a/events.csv
catalog: ${COLDREC_DATA}/citeulike_a/catalog.csv
fields:
  title: {kind: text}
audiences: {k: 50}
evaluation:
  truth: ${COLDREC_DATA}/citeulike_a/valid.csv
