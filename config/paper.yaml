# The paper's simulation study at full size: 20 twins of 46,471 × 2,512, 13 settings.
name: paper
model: ukb
methods: [mean, softimpute, iterative]
oracle: {subjects: 0}
