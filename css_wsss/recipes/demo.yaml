# `css-wsss demo`: generated tissue is easy, so a short schedule will do.
recipe: lite
stage1: {min_steps: 200, epochs: 1}
stage2: {min_steps: 200, epochs: 1}
