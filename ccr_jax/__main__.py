from ccr_jax.cli.app import main

main()
