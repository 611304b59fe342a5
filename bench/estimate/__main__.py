from bench.estimate.command import main

main()
