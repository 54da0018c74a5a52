stage1: {ccp: true, msgr: false}
