apiVersion: scaffolder.backstage.io/v1beta3
kind: Template
metadata:
  name: nomadpaas-resource
  title: Resource on NomadPaaS
  description: Opens a pull request that claims a database or another resource for one environment of a project
  tags: [nomadpaas]
spec:
  type: resource
  parameters:
    - title: The resource
      required: [name, env, class]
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
        class:
          title: Class
          description: postgresql, redis, or one that an admin has defined
          type: string
          pattern: '^[a-z0-9]+(-[a-z0-9]+)*$'
          default: postgresql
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
      name: Write the resource
      action: fetch:template:file
      input:
        url: ./skeleton/resource.yaml
        targetPath: resources/${{ parameters.env }}/${{ parameters.name }}.yaml
        values:
          name: ${{ parameters.name }}
          class: ${{ parameters.class }}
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
        branchName: add-resource-${{ parameters.name }}-to-${{ parameters.env }}
        title: Add the resource ${{ parameters.name }} to ${{ parameters.env }}
        description: NomadPaaS creates it once this is merged.
  output:
    links:
      - title: The pull request
        url: ${{ steps.propose.output.remoteUrl }}
