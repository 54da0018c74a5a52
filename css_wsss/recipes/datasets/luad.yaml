# LUAD-HistoSeg (Han et al. 2022)
name: luad
classes: [TE, NEC, LYM, TAS]
colours: ["#cd3333", "#00ff00", "#4169e1", "#ffa500"]
ignore_index: 4
mpp: 1.0
scale: 1.0
white_background: true
