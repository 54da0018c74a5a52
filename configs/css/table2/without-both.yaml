stage1: {ccp: false, msgr: false}
