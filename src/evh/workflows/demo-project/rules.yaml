# From what the people on call wrote to what triage should have decided. The first rule that matches decides.
- when: {outcome.state: open}
  skip: no verdict yet
- when: {outcome.close_comment: {matches: "(?i)paged|incident"}}
  label: escalate
- when: {outcome.close_comment: {matches: "(?i)fixed"}}
  label: file
- when: {outcome.close_comment: {matches: "(?i)noise|not a problem"}}
  label: dismiss
# It was dismissed, and in a week no one filed an issue about it.
- when: {outcome.state: {exists: false}}
  min_age: 7d
  label: dismiss
