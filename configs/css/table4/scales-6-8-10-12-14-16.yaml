stage1: {msgr_scales: [6, 8, 10, 12, 14, 16]}
