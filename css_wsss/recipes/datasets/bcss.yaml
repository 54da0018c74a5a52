# BCSS-WSSS (Han et al. 2022). White is tissue here, such as fat.
name: bcss
classes: [TUM, STR, LYM, NEC]
colours: ["#ff0000", "#00ff00", "#0000ff", "#9900ff"]
ignore_index: 4
mpp: 0.25
scale: 0.5
name_pattern: '^(?P<source>TCGA-\w{2}-\w{4})'
