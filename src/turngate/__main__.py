from turngate.cli import main

main(prog_name="turngate")
