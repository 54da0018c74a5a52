stage1: {msgr_layers: 8}
