stage1: {c2rm: false}
stage2: {dino: false, loss: ugm}
