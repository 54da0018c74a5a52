stage1: {ccp: true, msgr: true}
