# WSSS4LUAD (Han et al. 2022)
name: wsss4luad
classes: [tumour, stroma, normal]
colours: ["#004080", "#408000", "#f39800"]
ignore_index: 3
mpp: 1.0
scale: 0.75
white_background: true
