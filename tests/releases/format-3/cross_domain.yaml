job: cross_domain
output: cross_domain
k: 4
domains:
  books: books.csv
  films: films.csv
target: films
predict: pairs.csv
lcca:
  components: 3
hybrid:
  svd_rank: 3
