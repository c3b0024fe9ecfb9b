apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    homeward.dev/revision: "2"
  name: migrations.homeward.dev
spec:
  group: homeward.dev
  names:
    kind: Migration
    listKind: MigrationList
    plural: migrations
    singular: migration
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.stage
      name: Stage
      type: string
    - jsonPath: .status.columns.source
      name: Source
      type: string
    - jsonPath: .status.columns.targets
      name: Targets
      type: string
    - jsonPath: .status.columns.done
      name: Done
      type: string
    - jsonPath: .status.columns.commit
      name: Commit
      type: string
    - jsonPath: .status.message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: What people have decided about a plan, outside Git.
            properties:
              abandoned:
                description: Clusters that are gone for good.
                items:
                  description: "A member cluster: a Karmada cluster, or a context in the members' kubeconfig."
                  type: string
                type: array
              approved:
                description: >-
                  The held steps that `homeward approve` has released, and the failures that
                  `homeward retry` has answered.
                items:
                  type: string
                type: array
              suspended:
                description: Set by `homeward suspend`, and cleared by `homeward resume`.
                type: boolean
            type: object
          status:
            description: >-
              Where a plan stands. The planner derives it afresh each time, and never reads
              it back.
            nullable: true
            properties:
              checks:
                description: They are listed until the outgoing side goes down.
                items:
                  properties:
                    cluster:
                      description: Whose service proxy it goes through. A URL has none.
                      nullable: true
                      type: string
                    failures:
                      description: How often it has failed in a row.
                      format: int64
                      type: integer
                    name:
                      type: string
                    state:
                      enum:
                      - Pending
                      - Passing
                      - Failing
                      type: string
                    value:
                      description: Its last answer, such as "HTTP 200" or "0.93, above the max of 0.5".
                      type: string
                  required:
                  - name
                  - state
                  - failures
                  type: object
                type: array
              clusters:
                items:
                  properties:
                    done:
                      description: How many of the plan's objects on this cluster are as they should be.
                      format: int64
                      type: integer
                    name:
                      description: "A member cluster: a Karmada cluster, or a context in the members' kubeconfig."
                      type: string
                    role:
                      enum:
                      - Source
                      - Target
                      type: string
                    state:
                      enum:
                      - Progressing
                      - Healthy
                      - Running
                      - Retired
                      - Reverting
                      - Reverted
                      - Suspended
                      - Unknown
                      - Waiting
                      - Draining
                      type: string
                    total:
                      format: int64
                      type: integer
                  required:
                  - name
                  - role
                  - state
                  - done
                  - total
                  type: object
                type: array
              columns:
                description: For `kubectl get`, whose columns cannot be worked out from other fields.
                properties:
                  commit:
                    type: string
                  done:
                    type: string
                  source:
                    type: string
                  targets:
                    type: string
                type: object
              commit:
                description: The commit at which the version in force was accepted.
                type: string
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  - observedGeneration
                  type: object
                type: array
              finalized:
                type: boolean
              findings:
                description: >-
                  What will break on the targets, or may. They are listed while the move is under
                  way.
                items:
                  properties:
                    check:
                      enum:
                      - CustomResourceDefinition
                      - ApiVersion
                      - StorageClass
                      - IngressClass
                      - Gateway
                      - PriorityClass
                      - RuntimeClass
                      - Admission
                      - Quota
                      - Nodes
                      - NodePort
                      - CloudIdentity
                      - NamespaceLabels
                      - Call
                      - Caller
                      - SourceHealth
                      type: string
                    cluster:
                      description: "A member cluster: a Karmada cluster, or a context in the members' kubeconfig."
                      type: string
                    group:
                      description: >-
                        This and the next three name the object. They are empty if the finding says
                        that a check was not run.
                      type: string
                    kind:
                      type: string
                    message:
                      description: >-
                        The cause, and what to do. It does not repeat the object's name, so that like
                        findings can share a line.
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    severity:
                      enum:
                      - Blocker
                      - Warning
                      type: string
                  required:
                  - severity
                  - check
                  - cluster
                  - group
                  - kind
                  - namespace
                  - name
                  - message
                  type: object
                type: array
              format:
                description: The version of this stored format.
                format: int32
                type: integer
              history:
                description: The plan's versions, oldest first.
                items:
                  description: One version of a plan.
                  properties:
                    author:
                      type: string
                    commit:
                      type: string
                    downtimeMilliseconds:
                      description: For how many milliseconds its workloads were down, if it handed volumes over.
                      format: int64
                      nullable: true
                      type: integer
                    outcome:
                      description: The last phase that it had. `Removed` or `Finished` once a removal is complete.
                      type: string
                    subject:
                      type: string
                    summary:
                      type: string
                    time:
                      description: When Homeward took it up.
                      type: string
                  type: object
                type: array
              holds:
                items:
                  description: Steps that wait for a person, all for one reason.
                  properties:
                    message:
                      type: string
                    reason:
                      type: string
                    steps:
                      description: >-
                        Each names one step on one incarnation of an object. `homeward approve` copies
                        them into the spec.
                      items:
                        type: string
                      type: array
                  required:
                  - reason
                  - message
                  - steps
                  type: object
                type: array
              hooks:
                description: Those of the present move, or of the way back.
                items:
                  properties:
                    at:
                      type: string
                    cluster:
                      description: "A member cluster: a Karmada cluster, or a context in the members' kubeconfig."
                      type: string
                    job:
                      description: Its namespace and name.
                      nullable: true
                      type: string
                    name:
                      type: string
                    state:
                      enum:
                      - Pending
                      - Running
                      - Succeeded
                      - Failed
                      - Skipped
                      type: string
                  required:
                  - name
                  - at
                  - cluster
                  - state
                  type: object
                type: array
              message:
                description: What the plan waits for, and what would release it.
                type: string
              objects:
                description: The objects that are not done, the gravest first.
                items:
                  properties:
                    cluster:
                      description: "A member cluster: a Karmada cluster, or a context in the members' kubeconfig."
                      type: string
                    group:
                      description: Its API group. The core group is empty.
                      type: string
                    kind:
                      description: Its kind, such as Deployment.
                      type: string
                    message:
                      description: The cause, and what would release it.
                      type: string
                    name:
                      description: Its `metadata.name`.
                      type: string
                    namespace:
                      description: Empty for a cluster-scoped object.
                      type: string
                    state:
                      description: The gravest first. A stored status has no object that is `Done`.
                      enum:
                      - Blocked
                      - Failing
                      - Unknown
                      - Unhealthy
                      - Held
                      - Progressing
                      - Waiting
                      - Done
                      type: string
                  required:
                  - cluster
                  - group
                  - kind
                  - namespace
                  - name
                  - state
                  - message
                  type: object
                type: array
              observedGeneration:
                format: int64
                type: integer
              phase:
                enum:
                - Progressing
                - Ready
                - Suspended
                - Waiting
                - Held
                - Blocked
                - Failed
                - RolledBack
                - Reverting
                - Invalid
                type: string
              preserveResourcesOnDeletion:
                description: Whether removing the plan leaves its targets running.
                type: boolean
              retries:
                description: Each names one failure. `homeward retry` copies them into the spec.
                items:
                  type: string
                type: array
              stage:
                description: The stage that its move, or its way back, has got to. None if it is not moving.
                nullable: true
                type: string
              traffic:
                nullable: true
                properties:
                  shares:
                    description: How the weights divide the traffic now.
                    items:
                      properties:
                        cluster:
                          description: "A member cluster: a Karmada cluster, or a context in the members' kubeconfig."
                          type: string
                        percent:
                          format: int64
                          type: integer
                      required:
                      - cluster
                      - percent
                      type: object
                    type: array
                  step:
                    description: >-
                      The step that has begun, counted from 1. It is 0 before the first, and after a
                      failure.
                    format: int64
                    type: integer
                  steps:
                    description: The incoming side's percentage at each step. Going back has only the last.
                    items:
                      format: int64
                      type: integer
                    type: array
                required:
                - shares
                - steps
                - step
                type: object
              unlistedObjects:
                description: How many more of them there are than fit into that list.
                format: int64
                type: integer
              volumes:
                description: The volume claims that are being copied now.
                items:
                  properties:
                    bytes:
                      format: int64
                      type: integer
                    bytesPerSecond:
                      format: int64
                      type: integer
                    from:
                      description: "A member cluster: a Karmada cluster, or a context in the members' kubeconfig."
                      type: string
                    last:
                      description: Whether this is the last copy, during which the workloads are down.
                      type: boolean
                    name:
                      type: string
                    namespace:
                      type: string
                    secondsLeft:
                      format: int64
                      nullable: true
                      type: integer
                    to:
                      description: "A member cluster: a Karmada cluster, or a context in the members' kubeconfig."
                      type: string
                    totalBytes:
                      description: >-
                        What there is to copy, if that is known. A copy that only sends what has
                        changed does not know.
                      format: int64
                      nullable: true
                      type: integer
                  required:
                  - namespace
                  - name
                  - from
                  - to
                  - last
                  - bytes
                  - bytesPerSecond
                  type: object
                type: array
              waitsUntil:
                description: When the window or the delay that it waits for lets it go on.
                nullable: true
                type: string
            type: object
            x-kubernetes-map-type: atomic
        type: object
    served: true
    storage: true
    subresources:
      status: {}
