# GlaS (Sirinukunwattana et al. 2017), cut into labelled patches
name: glas
classes: [non-gland, gland]
colours: ["#408000", "#004080"]
mpp: 0.62
scale: 0.75
