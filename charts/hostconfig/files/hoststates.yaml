# Generated from the types in crds/src.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: hoststates.hostconfig.dev
spec:
  group: hostconfig.dev
  names:
    kind: HostState
    plural: hoststates
    shortNames:
    - hs
    singular: hoststate
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.summary
      name: Configs
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.agent.version
      name: Agent
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The configs assigned to the Node of the same name, and how each is doing there.
        properties:
          spec:
            description: What the controller asks of the node. Not for users to edit.
            properties:
              assignments:
                description: One per config, sorted by config. A config that is in neither list is retained, never reverted.
                items:
                  description: 'One revision of one config on this node: the unit of rollout.'
                  properties:
                    admission:
                      description: 'How it was admitted: `Slot` (default), `Joined` as a new node, or while `Unreachable`.'
                      enum:
                      - Slot
                      - Joined
                      - Unreachable
                      type: string
                    assignedAt:
                      description: When the node was admitted.
                      format: date-time
                      type: string
                    config:
                      description: The HostConfig's name.
                      type: string
                    confirmWithin:
                      description: The config's `rollout.confirmWithin`. Set only where its `rollout.onFailure` is `RollBack`.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration such as "90s" or "1h30m"
                        rule: self.matches('^([0-9]{1,6}[hms])+$')
                    handover:
                      description: Resources that this revision drops and another config is about to claim. They are not reverted.
                      items:
                        type: string
                      type: array
                    id:
                      description: Changes with `revision`, `mode` and `nodeValues`, and with nothing else. The agent echoes it.
                      type: string
                    interval:
                      description: The config's `interval`.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration such as "90s" or "1h30m"
                        rule: self.matches('^([0-9]{1,6}[hms])+$')
                    mode:
                      description: '`Enforce` or `Audit`.'
                      enum:
                      - Enforce
                      - Audit
                      type: string
                    nodeValues:
                      additionalProperties:
                        type: string
                      description: The values of the vars that come from the Node, by var name. Those that it lacks are left out.
                      type: object
                    preview:
                      description: Set on the temporary Audit copy that `kubectl hostconfig plan` makes.
                      properties:
                        diff:
                          description: Include content diffs.
                          type: boolean
                        of:
                          description: That config's name.
                          type: string
                        validate:
                          description: Run each `validate` on a copy of the new content.
                          type: boolean
                      required:
                      - of
                      type: object
                    removalPolicy:
                      description: The config's `removalPolicy`, which applies to the resources that this revision drops.
                      enum:
                      - Retain
                      - Revert
                      type: string
                    retry:
                      description: The config's `hostconfig.dev/retry` annotation.
                      type: string
                    revision:
                      description: A ControllerRevision in the operator's namespace.
                      type: string
                    sealedFor:
                      description: The UID of the ControllerRevision that `sealedKey` opens.
                      type: string
                    sealedKey:
                      description: The key to the revision's secrets, which only this node can open.
                      properties:
                        ciphertext:
                          description: The age file.
                          type: string
                        recipient:
                          description: A digest of the public key that it is sealed to.
                          type: string
                      required:
                      - ciphertext
                      - recipient
                      type: object
                    soaking:
                      description: The node is a canary and `rollout.canarySoak` is not over, so it keeps what it needs to roll back.
                      type: boolean
                    suspend:
                      description: The config's `suspend`.
                      type: boolean
                  required:
                  - config
                  - id
                  - revision
                  type: object
                maxItems: 1000
                type: array
              drain:
                description: The node's drain, while one is under way or granted.
                properties:
                  assignments:
                    description: The ids of the assignments and removals that may use it.
                    items:
                      type: string
                    type: array
                  granted:
                    description: True once the pods are gone, so that disruptive work may start.
                    type: boolean
                  grantedAt:
                    description: When an id was last granted.
                    format: date-time
                    type: string
                  startedAt:
                    description: When the drain began.
                    format: date-time
                    type: string
                required:
                - assignments
                - startedAt
                type: object
              failedDrain:
                description: The last drain, if it timed out and is still needed.
                properties:
                  message:
                    description: What was in its way.
                    type: string
                  retryAt:
                    description: When it may be tried again.
                    format: date-time
                    type: string
                required:
                - message
                - retryAt
                type: object
              joining:
                description: The configs that selected the Node when it joined and have yet to reach it. They skip the budget.
                items:
                  type: string
                type: array
              paused:
                description: 'The Node''s `hostconfig.dev/paused` annotation: `*`, or config names.'
                items:
                  type: string
                type: array
              removals:
                description: Configs to take off the node.
                items:
                  description: An order to take a config off the node. The node's own ledger says what that involves.
                  properties:
                    admission:
                      description: 'How it was admitted: `Slot` (default), `Joined` as a new node, or while `Unreachable`.'
                      enum:
                      - Slot
                      - Joined
                      - Unreachable
                      type: string
                    assignedAt:
                      description: When the node was admitted.
                      format: date-time
                      type: string
                    config:
                      description: The HostConfig's name.
                      type: string
                    handover:
                      description: Resources that another config is about to claim. They are not reverted.
                      items:
                        type: string
                      type: array
                    id:
                      description: The agent echoes it.
                      type: string
                    removalPolicy:
                      description: For the resources that have no policy of their own.
                      enum:
                      - Retain
                      - Revert
                      type: string
                    retry:
                      description: The config's `hostconfig.dev/retry` annotation.
                      type: string
                    suspend:
                      description: The config's `suspend`.
                      type: boolean
                  required:
                  - config
                  - id
                  type: object
                type: array
              scans:
                description: One for each config that selects the node and has `updates`, sorted by config.
                items:
                  description: An order to refresh the package index once, and from then on to report what is pending.
                  properties:
                    config:
                      description: The HostConfig's name.
                      type: string
                    exclude:
                      description: The config's `updates.exclude`.
                      items:
                        type: string
                      type: array
                    id:
                      description: Changes with each round, and with the fields below. The agent echoes it.
                      type: string
                    include:
                      description: The config's `updates.include`.
                      items:
                        type: string
                      type: array
                    scope:
                      description: The config's `updates.scope`.
                      enum:
                      - Security
                      - All
                      type: string
                  required:
                  - config
                  - id
                  type: object
                type: array
            type: object
          status:
            description: What the node's agent last reported. It stands while the agent is gone; the HostConfig's status tells.
            properties:
              agent:
                description: The agent that wrote this.
                properties:
                  format:
                    default: 0
                    description: The highest format of revisions and assignments that it understands.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  publicKey:
                    description: The age recipient that secrets are sealed to. The private half never leaves the host.
                    type: string
                  version:
                    default: ''
                    description: Its release.
                    type: string
                type: object
              conditions:
                description: '`Ready`: every config is.'
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              configs:
                description: One per assignment and removal.
                items:
                  description: One config on one node.
                  properties:
                    conditions:
                      description: '`Ready`; in Audit or with assertions `Drifted`; after a rollback `Healthy`. `lastTransitionTime` starts again with each `id`.'
                      items:
                        description: Condition contains details for one aspect of the current state of this API Resource.
                        properties:
                          lastTransitionTime:
                            description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                            format: date-time
                            type: string
                          message:
                            description: message is a human readable message indicating details about the transition. This may be an empty string.
                            type: string
                          observedGeneration:
                            description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                            format: int64
                            type: integer
                          reason:
                            description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                            type: string
                          status:
                            description: status of the condition, one of True, False, Unknown.
                            type: string
                          type:
                            description: type of condition in CamelCase or in foo.example.com/CamelCase.
                            type: string
                        required:
                        - lastTransitionTime
                        - message
                        - reason
                        - status
                        - type
                        type: object
                      type: array
                    drainWaitsFor:
                      description: The work on the host that this would wait behind. The node is not drained until that is over.
                      type: string
                    enforcing:
                      description: An older revision that stays in force meanwhile, as while the node waits for a drain, or after a rollback.
                      type: string
                    id:
                      default: ''
                      description: The id of the assignment or removal that this answers.
                      type: string
                    name:
                      default: ''
                      description: The HostConfig's name.
                      type: string
                    needs:
                      description: Set while there is work that needs the node drained, whether or not it is yet.
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    omitted:
                      description: How many entries were left out of each of these lists, to keep the status small.
                      properties:
                        plan:
                          description: From `plan`.
                          format: int64
                          maximum: 4294967295
                          minimum: 0.0
                          type: integer
                        resources:
                          description: From `resources`.
                          format: int64
                          maximum: 4294967295
                          minimum: 0.0
                          type: integer
                        skipped:
                          description: From `skipped`.
                          format: int64
                          maximum: 4294967295
                          minimum: 0.0
                          type: integer
                      type: object
                    phase:
                      default: Applying
                      description: '`Applying`, `Waiting`, `Retrying`, `Failed`, `Conflict`, `Paused`, `Ready` or `Removed`.'
                      enum:
                      - Applying
                      - Waiting
                      - Retrying
                      - Failed
                      - Conflict
                      - Paused
                      - Ready
                      - Removed
                      type: string
                    plan:
                      description: What Enforce would do, in order. Filled in Audit, and while the node waits for a drain. Last come the assertions that fail.
                      items:
                        description: Something that Enforce would do or run into.
                        properties:
                          action:
                            default: ''
                            description: Such as `install`, `update content` or `restart`; `fail` where it would fail; `unknown` where nothing can be said yet; `does not hold` for an assertion.
                            type: string
                          detail:
                            description: Why it would fail, or what it is unknown until.
                            type: string
                          diff:
                            description: A unified diff, on request, and only of a world-readable file that no Secret feeds.
                            type: string
                          disruption:
                            description: The drain or reboot that it needs.
                            enum:
                            - Drain
                            - Reboot
                            type: string
                          found:
                            description: What the host has. Left out where it is right, and only another change makes this one due.
                            type: string
                          output:
                            description: The end of the output of the command that found it. Withheld where a Secret feeds the resource.
                            type: string
                          resource:
                            default: ''
                            description: Such as `service:haproxy`.
                            type: string
                          rule:
                            description: The entry of the spec that asks for it, where that is written otherwise.
                            type: string
                          since:
                            description: Since when the node has reported it, without a break.
                            format: date-time
                            type: string
                          wanted:
                            description: What it should have in place of that.
                            type: string
                        type: object
                      type: array
                    resources:
                      description: The resources that are not Ready, causes before what they block, then those with a remark.
                      items:
                        description: A resource or health check that is not Ready, or that has a remark.
                        properties:
                          attempts:
                            description: Failures in a row.
                            format: int64
                            maximum: 4294967295
                            minimum: 0.0
                            type: integer
                          blockedBy:
                            description: The resource that this one waits for.
                            type: string
                          exitCode:
                            description: The exit code of a command that `kubectl hostconfig run` has started.
                            format: int32
                            type: integer
                          message:
                            default: ''
                            description: What is wrong, and what to do.
                            type: string
                          nextRetry:
                            description: When it is tried again at the latest.
                            format: date-time
                            type: string
                          output:
                            description: The end of the failed command's output. Withheld where a Secret feeds the resource.
                            type: string
                          ready:
                            description: True where this is only a remark.
                            type: boolean
                          reason:
                            default: ''
                            description: A fixed word, listed in the troubleshooting guide.
                            type: string
                          resource:
                            default: ''
                            description: Such as `file:/etc/motd` or `healthCheck:http`.
                            type: string
                        type: object
                      type: array
                    revision:
                      description: That assignment's revision.
                      type: string
                    skipped:
                      description: What `when` skips on this node, as written. In Enforce, only assertions are listed.
                      items:
                        type: string
                      type: array
                  type: object
                type: array
              history:
                description: |-
                  The latest changes and repairs, oldest first, each a line of JSON. `kubectl hostconfig history --node`
                  reads them. The host's journal has them all.
                type: string
              moreConfigs:
                description: 'The rest of `configs`, on a node with too many for the size limit: a JSON list, in gzip and base64.'
                type: string
              observedGeneration:
                default: 0
                description: The generation of the spec that this status answers.
                format: int64
                type: integer
              omitted:
                description: How many list entries were left out to keep the status small, of all lists together.
                format: int64
                maximum: 4294967295
                minimum: 0.0
                type: integer
              omittedRetained:
                description: How many of those are from `retained`.
                format: int64
                maximum: 4294967295
                minimum: 0.0
                type: integer
              platform:
                description: The host, as that agent found it when it started.
                properties:
                  arch:
                    default: ''
                    description: '`amd64` or `arm64`.'
                    type: string
                  container:
                    default: false
                    description: Whether the node is a container, which shares its kernel.
                    type: boolean
                  etcLasts:
                    default: false
                    description: Whether /etc outlasts a boot.
                    type: boolean
                  etcWritable:
                    default: false
                    description: Whether /etc can be written.
                    type: boolean
                  os:
                    default: ''
                    description: The id and version from os-release, such as `ubuntu 24.04`.
                    type: string
                  packageManager:
                    description: '`apt`, `dnf` or `dnf5`, if it has one of them.'
                    type: string
                  security:
                    description: '`AppArmor`, `SELinux` or `SELinux (permissive)`, if one is on.'
                    type: string
                  stateLasts:
                    default: false
                    description: Whether the agent's state directory outlasts a boot.
                    type: boolean
                  systemd:
                    description: 'How systemd is reached, if it runs: `DBus` or `PrivateSocket`.'
                    type: string
                type: object
              repairs:
                description: The latest repairs of drift, oldest first.
                items:
                  description: Drift that was put right.
                  properties:
                    action:
                      description: What was done.
                      type: string
                    config:
                      description: The config that asked for the resource.
                      type: string
                    resource:
                      description: Such as `file:/etc/motd`.
                      type: string
                    sequence:
                      description: Counts the node's repairs, from 1.
                      format: int64
                      minimum: 0.0
                      type: integer
                    time:
                      description: When.
                      format: date-time
                      type: string
                  required:
                  - action
                  - config
                  - resource
                  - sequence
                  - time
                  type: object
                type: array
              retained:
                description: What configs have left on the host and nothing manages now.
                items:
                  description: Something left on the host.
                  properties:
                    config:
                      default: ''
                      description: The config that last claimed it.
                      type: string
                    message:
                      description: Why Revert left it, where that is the cause.
                      type: string
                    resource:
                      default: ''
                      description: Such as `package:haproxy`.
                      type: string
                  type: object
                type: array
              summary:
                default: ''
                description: Ready and assigned configs, such as `2/3`.
                type: string
              updates:
                description: One for each scan that the node has answered. `kubectl hostconfig updates` reads them.
                items:
                  description: What a node lacks now, by the index of its last scan.
                  properties:
                    config:
                      default: ''
                      description: The HostConfig's name.
                      type: string
                    id:
                      default: ''
                      description: The id of the scan that this answers.
                      type: string
                    packages:
                      description: 'A line for each package: its name, its version or `-`, the new version, and why it is passed over, if it is.'
                      type: string
                    platform:
                      default: ''
                      description: The OS release and architecture, such as `debian 12 amd64`.
                      type: string
                    problem:
                      description: Why the list may be short, as where a repository can't be reached.
                      type: string
                    reboot:
                      description: Why the host needs a reboot, if it does.
                      type: string
                  type: object
                type: array
            type: object
        required:
        - spec
        title: HostState
        type: object
    served: true
    storage: true
    subresources:
      status: {}
