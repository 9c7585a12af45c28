# A value of a choice that an earlier dataset never had makes a row `new`.
look_up.service: choice
status: choice
