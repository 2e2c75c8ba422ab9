name: orders
description: A Flink job that keeps its state when the jar changes.
runtime: yaml

config:
  jar:
    default: target/orders.jar
  savepointDirectory:
    type: string
  programArgs:
    type: array
    items: { type: string }
    default: []

resources:
  application:
    type: flink:JarApplication
    properties:
      name: orders

  version:
    type: flink:JarApplicationVersion
    properties:
      applicationId: ${application.applicationId}
      source: ${jar}

  deployment:
    type: flink:JarApplicationDeployment
    properties:
      applicationId: ${application.applicationId}
      versionId: ${version.applicationVersionId}
      programArgs: ${programArgs}
      savepointDirectory: ${savepointDirectory}

outputs:
  jobId: ${deployment.jobId}
  webUrl: ${deployment.webUrl}
