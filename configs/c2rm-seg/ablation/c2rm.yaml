stage1: {c2rm: true}
stage2: {dino: false, loss: ce}
