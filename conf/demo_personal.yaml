# New talks for viewers, 40 of whom have watched nothing. scripts/demo writes the data.
job: personal
output: ../out/demo/personal
as_of: 2025-06-30
k: 5
events: ../out/demo/data/views.csv
catalog: ../out/demo/data/talks.csv
fields:
  title: {kind: text}
  subject: {kind: category}
users: ../out/demo/data/viewers.csv
user_fields:
  club: {kind: category}
audiences: {k: 10, max_per_user: 3}
exploration: {slots: 1}
