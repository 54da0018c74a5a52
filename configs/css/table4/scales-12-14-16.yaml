stage1: {msgr_scales: [12, 14, 16]}
