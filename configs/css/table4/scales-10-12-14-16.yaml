stage1: {msgr_scales: [10, 12, 14, 16]}
