stage1: {msgr_scales: [8, 10, 12, 14, 16]}
