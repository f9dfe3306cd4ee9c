apiVersion: scaffolder.backstage.io/v1beta3
kind: Template
metadata:
  name: nomadpaas-service
  title: Service on NomadPaaS
  description: Opens a pull request that adds a web service to one environment of a project
  tags: [nomadpaas]
spec:
  type: service
  parameters:
    - title: The service
      required: [name, env, image, port]
      properties:
        name:
          title: Name
          type: string
          pattern: '^[a-z0-9]+(-[a-z0-9]+)*$'
          maxLength: 63
        env:
          title: Environment
          type: string
          pattern: '^[a-z0-9]+(-[a-z0-9]+)*$'
          maxLength: 12
          default: default
        image:
          title: Container image
          type: string
        port:
          title: Port
          type: integer
          minimum: 1
          maximum: 65535
          default: 8080
    - title: The project's repository
      required: [repoUrl]
      properties:
        repoUrl:
          title: Repository
          description: The one that the project's Git source follows
          type: string
          ui:field: RepoUrlPicker
        withWorkflow:
          title: Add the workflow that plans pull requests
          description: This replaces any earlier copy of it
          type: boolean
          default: true
  steps:
    - id: write
      name: Write the service
      action: fetch:template:file
      input:
        url: ./skeleton/service.yaml
        targetPath: apps/${{ parameters.env }}/${{ parameters.name }}.yaml
        values:
          name: ${{ parameters.name }}
          image: ${{ parameters.image }}
          port: ${{ parameters.port }}
    - id: workflow
      name: Add the workflow
      if: ${{ parameters.withWorkflow }}
      action: fetch:plain
      input:
        url: ./skeleton/ci
    - id: propose
      name: Open a pull request
      action: publish:github:pull-request
      input:
        repoUrl: ${{ parameters.repoUrl }}
        branchName: add-service-${{ parameters.name }}-to-${{ parameters.env }}
        title: Add the service ${{ parameters.name }} to ${{ parameters.env }}
        description: NomadPaaS creates it once this is merged.
  output:
    links:
      - title: The pull request
        url: ${{ steps.propose.output.remoteUrl }}
