stage1: {ccp: false, msgr: true}
