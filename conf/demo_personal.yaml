# New talks for viewers, 40 of whom have watched nothing. scripts/demo writes the data.
job: personal
output: ../out/demo/personal
as_of: 2025-06-30
k: 5
events: ../out/demo/data/activity.csv
event_types:
  play: 1
  finish: 3
  thumbs_down: dislike
  impression: shown
catalog: ../out/demo/data/talks.csv
fields:
  title: {kind: text}
  subject: {kind: category}
users: ../out/demo/data/viewers.csv
user_fields:
  club: {kind: category}
attributes: [subject]
shelves: {by: subject, per_user: 2, k: 3}
audiences: {k: 10, max_per_user: 3}
exploration: {slots: 1}
