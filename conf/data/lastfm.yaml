# Last.fm from HetRec 2011 (Cantador et al.), as Heater splits it (Zhu et al., SIGIR 2020).
job: personal
output: ../../out/lastfm
k: 20
scope: all
events: ${COLDREC_DATA}/lastfm/events.csv
users: ${COLDREC_DATA}/lastfm/users.csv
user_fields:
  circle: {kind: category, separator: "|"}
evaluation:
  truth: ${COLDREC_DATA}/lastfm/valid.csv
