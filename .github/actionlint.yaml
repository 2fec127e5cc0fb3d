self-hosted-runner:
  labels: [nvidia, amd]
