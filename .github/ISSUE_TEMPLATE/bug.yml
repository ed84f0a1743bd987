name: Bug report
description: Report a wrong answer, a crash, a hang, or a GPU that gpulane does not find.
labels: [bug]
body:
  - type: textarea
    id: problem
    attributes:
      label: What happened, and what did you expect?
      description: Include the whole error message, if there is one.
    validations:
      required: true
  - type: textarea
    id: program
    attributes:
      label: A short program or command that shows it
      render: python
  - type: textarea
    id: selftest
    attributes:
      label: The report of `gpulane selftest --json`
      description: >-
        Run `gpulane selftest --json > report.json`, and drag the file here. It holds your versions, drivers and GPUs,
        including the GPUs' UUIDs. If the command cannot run, paste its error.
    validations:
      required: true
  - type: textarea
    id: discovery
    attributes:
      label: If a GPU is missing or is described wrongly
      description: Paste the output of `gpulane doctor`. On Linux, also run `gpulane capture DIR` and attach that folder as a zip file.
