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
                description: The configs to apply, sorted by name. A config that is not here or in `removals` is never reverted.
                items:
                  description: The assignment of one revision of a config to this node.
                  properties:
                    admission:
                      description: 'How the node was admitted: in a `Slot` of the budget (default), as a new node that `Joined`, or while it was `Unreachable`.'
                      enum:
                      - Slot
                      - Joined
                      - Unreachable
                      type: string
                    assignedAt:
                      description: When the node was admitted to the rollout.
                      format: date-time
                      type: string
                    config:
                      description: The HostConfig's name.
                      type: string
                    confirmWithin:
                      description: 'The config''s `rollout.confirmWithin`. Without it, nothing is rolled back, as under `onFailure: Halt`.'
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration such as "90s" or "1h30m"
                        rule: self.matches('^([0-9]{1,6}[hms])+$')
                    goesFirst:
                      description: True if no node had finished this change when this node was admitted. The node watches for longer what the change starts or restarts.
                      type: boolean
                    handover:
                      description: Resources that this revision drops and that another config takes over. They are not reverted.
                      items:
                        type: string
                      type: array
                    harmOnly:
                      description: 'True under `onFailure: Auto`. The node rolls back a change that does harm, and retries any other failure.'
                      type: boolean
                    id:
                      description: An id that changes only with `revision`, `mode` and `nodeValues`. The agent repeats it in its report.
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
                      description: The values of the vars that come from the Node, by var name. Missing values are left out.
                      type: object
                    outdatedChecks:
                      description: The other configs whose next revision has yet to reach this node. Their health checks may describe what this revision changes on purpose, so a failure of those checks is no harm.
                      items:
                        type: string
                      type: array
                    preview:
                      description: Set on the temporary Audit copy that `kubectl hostconfig plan` makes.
                      properties:
                        diff:
                          description: If true, the plan includes diffs of file content.
                          type: boolean
                        of:
                          description: The name of the config that would be replaced.
                          type: string
                        validate:
                          description: If true, each `validate` command runs on a copy of the new content.
                          type: boolean
                      required:
                      - of
                      type: object
                    removalPolicy:
                      description: The config's `removalPolicy`, which applies to the resources that this revision drops. Default `Retain`.
                      enum:
                      - Retain
                      - RevertDropped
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
                          description: The encrypted key, in age's format.
                          type: string
                        recipient:
                          description: A digest of the public key that the revision's key is encrypted to.
                          type: string
                      required:
                      - ciphertext
                      - recipient
                      type: object
                    skipsWindow:
                      description: True for a fix, an undo or a new node, if the config has windows or freezes. The first drain doesn't wait for a window.
                      type: boolean
                    soaking:
                      description: True for a canary during `rollout.canarySoak`. The node keeps what it needs to roll back.
                      type: boolean
                    suspected:
                      description: The revision that this entry replaced while that revision was suspected of harming the node.
                      properties:
                        caught:
                          description: True if the harm showed while the change was being made or checked, and not only soon after it.
                          type: boolean
                        revision:
                          description: The revision that made the change.
                          type: string
                      required:
                      - revision
                      type: object
                    suspend:
                      description: The config's `suspend`.
                      type: boolean
                    undoes:
                      description: True if `kubectl hostconfig undo` has chosen the revision. What it drops is reverted under every policy.
                      type: boolean
                    unrestarted:
                      description: 'The config''s services that have `restartOn: []`. A change to a file that one of them reads doesn''t restart it.'
                      items:
                        type: string
                      type: array
                  required:
                  - config
                  - id
                  - revision
                  type: object
                maxItems: 1000
                type: array
              drain:
                description: The node's drain, while it is in progress or granted.
                properties:
                  assignments:
                    description: The ids of the assignments and removals that may use the drain.
                    items:
                      type: string
                    type: array
                  granted:
                    description: True once the pods are gone, so that disruptive work may start.
                    type: boolean
                  grantedAt:
                    description: When the drain was last granted to an assignment or removal.
                    format: date-time
                    type: string
                  hooked:
                    description: The configs whose hooks have been queued for this drain.
                    items:
                      type: string
                    type: array
                  readyBefore:
                    description: The configs that were Ready before the drain was granted. The drain lasts until each is Ready again.
                    items:
                      type: string
                    type: array
                  startedAt:
                    description: When the drain began, or when its `beforeDrain` hooks ended.
                    format: date-time
                    type: string
                required:
                - assignments
                - startedAt
                type: object
              failedDrain:
                description: The last drain, if it has failed and is still needed.
                properties:
                  byHook:
                    description: True if a `beforeDrain` hook has failed.
                    type: boolean
                  message:
                    description: What blocked the drain.
                    type: string
                  retryAt:
                    description: When the drain may be tried again.
                    format: date-time
                    type: string
                required:
                - message
                - retryAt
                type: object
              hooks:
                description: The hooks that are still to run for the current or the last drain, in order.
                items:
                  description: A copy of one of a config's hooks, which outlasts that config.
                  properties:
                    config:
                      description: The HostConfig's name.
                      type: string
                    failed:
                      description: The last run, if it has failed.
                      properties:
                        count:
                          description: How many runs have failed.
                          format: int64
                          maximum: 4294967295
                          minimum: 0.0
                          type: integer
                        message:
                          description: Why the last run has failed.
                          type: string
                        retryAt:
                          description: When the hook is run again.
                          format: date-time
                          type: string
                      required:
                      - count
                      - message
                      - retryAt
                      type: object
                    hook:
                      description: The hook, as the config has declared it.
                      properties:
                        cronJob:
                          description: The name of a suspended CronJob in the operator's namespace. A Job is made from its template.
                          type: string
                        name:
                          description: The name of the hook in status.
                          maxLength: 255
                          minLength: 1
                          type: string
                        run:
                          description: A script of at most 16 KiB, which runs as root on the node. It is no template.
                          maxLength: 16384
                          type: string
                        timeout:
                          description: How long one run may take. Default `10m`.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as "90s" or "1h30m"
                            rule: self.matches('^([0-9]{1,6}[hms])+$')
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of run and cronJob
                        rule: has(self.run) != has(self.cronJob)
                    optional:
                      description: True for an `afterUncordon` hook that is dropped with the drain, since no `beforeDrain` of its config has begun.
                      type: boolean
                    running:
                      description: The run that is under way. Only one hook of a node has a run.
                      properties:
                        id:
                          description: An id that is new for each run on this node.
                          type: string
                        startedAt:
                          description: When the controller asked for the run.
                          format: date-time
                          type: string
                      required:
                      - id
                      - startedAt
                      type: object
                    stage:
                      description: '`BeforeDrain` or `AfterUncordon`.'
                      enum:
                      - BeforeDrain
                      - AfterUncordon
                      type: string
                  required:
                  - config
                  - hook
                  - stage
                  type: object
                maxItems: 1000
                type: array
              joining:
                description: The configs that selected the Node when it joined, and that it has not received yet. They don't wait for the rollout's budget.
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
                  description: A request to remove a config from the node. The node's own records decide what has to be undone.
                  properties:
                    admission:
                      description: 'How the node was admitted: in a `Slot` of the budget (default), as a new node that `Joined`, or while it was `Unreachable`.'
                      enum:
                      - Slot
                      - Joined
                      - Unreachable
                      type: string
                    assignedAt:
                      description: When the node was admitted to the rollout.
                      format: date-time
                      type: string
                    config:
                      description: The HostConfig's name.
                      type: string
                    handover:
                      description: Resources that another config takes over. They are not reverted.
                      items:
                        type: string
                      type: array
                    id:
                      description: An id that the agent repeats in its report.
                      type: string
                    removalPolicy:
                      description: The policy for resources that have no `removalPolicy` of their own.
                      enum:
                      - Retain
                      - RevertDropped
                      - Revert
                      type: string
                    retry:
                      description: The config's `hostconfig.dev/retry` annotation.
                      type: string
                    skipsWindow:
                      description: True for a fix, an undo or a new node, if the config has windows or freezes. The first drain doesn't wait for a window.
                      type: boolean
                    suspected:
                      description: The revision that this entry replaced while that revision was suspected of harming the node.
                      properties:
                        caught:
                          description: True if the harm showed while the change was being made or checked, and not only soon after it.
                          type: boolean
                        revision:
                          description: The revision that made the change.
                          type: string
                      required:
                      - revision
                      type: object
                    suspend:
                      description: The config's `suspend`.
                      type: boolean
                  required:
                  - config
                  - id
                  type: object
                type: array
              scans:
                description: A scan for updates for each config that selects the node and has `updates`, sorted by config.
                items:
                  description: A request to refresh the package index once, and from then on to report the pending updates.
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
                      description: An id that changes with each round, and with the other fields. The agent repeats it in its report.
                      type: string
                    include:
                      description: The config's `updates.include`.
                      items:
                        type: string
                      type: array
                    purpose:
                      description: '`Report` (default) refreshes the index. `Round` also downloads the pending updates, and `Plan` does neither.'
                      enum:
                      - Report
                      - Round
                      - Plan
                      type: string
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
            description: What the node's agent last reported. This is not updated while the agent is down, which the HostConfig's status shows.
            properties:
              agent:
                description: The agent that wrote this status.
                properties:
                  format:
                    default: 0
                    description: The highest format of revisions and assignments that the agent understands.
                    format: int64
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  publicKey:
                    description: The age public key that secrets are encrypted to. The private key never leaves the host.
                    type: string
                  version:
                    default: ''
                    description: The agent's version.
                    type: string
                type: object
              conditions:
                description: The condition `Ready`, which is true if every config is Ready.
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
                description: A report for each assignment and removal.
                items:
                  description: The state of one config on one node.
                  properties:
                    conditions:
                      description: The condition `Ready`, with `Drifted` in Audit or with assertions, and `Healthy` after a rollback. `lastTransitionTime` is reset for each new `id`.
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
                      description: Other work on the host that must finish first. The node is not drained until then.
                      type: string
                    enforcing:
                      description: The older revision that is still enforced, for example before a drain or after a rollback.
                      type: string
                    id:
                      default: ''
                      description: The id of the assignment or removal that this report is about.
                      type: string
                    name:
                      default: ''
                      description: The HostConfig's name.
                      type: string
                    needs:
                      description: The drain or reboot that the remaining work needs. This stays set after the node has been drained.
                      enum:
                      - Drain
                      - Reboot
                      type: string
                    omitted:
                      description: How many entries were left out of each of these lists, to keep the status small.
                      properties:
                        plan:
                          description: Entries left out of `plan`.
                          format: int64
                          maximum: 4294967295
                          minimum: 0.0
                          type: integer
                        resources:
                          description: Entries left out of `resources`.
                          format: int64
                          maximum: 4294967295
                          minimum: 0.0
                          type: integer
                        skipped:
                          description: Entries left out of `skipped`.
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
                      description: What Enforce would do, in order, followed by the assertions that fail. Changes are listed in Audit, and while the node waits for a drain.
                      items:
                        description: A change that Enforce would make, or a failure that it would meet.
                        properties:
                          action:
                            default: ''
                            description: The action, such as `install 1.2`, `update content` or `restart`. An action starts with a fixed verb, which ends at the first space, comma or colon. The action is `fail` if the change would fail, `unknown` if it can't be predicted yet, and `does not hold` for a failed assertion.
                            type: string
                          detail:
                            description: Why the change would fail, what an unknown change depends on, or a caveat.
                            type: string
                          diff:
                            description: A unified diff, if one was requested. Only a world-readable file that uses no Secret has one.
                            type: string
                          disruption:
                            description: The drain or reboot that the change needs.
                            enum:
                            - Drain
                            - Reboot
                            type: string
                          found:
                            description: What the host has now. Left out if the resource is correct, and changes only because another does.
                            type: string
                          output:
                            description: The end of the output of the command that found the difference. Left out if the resource uses a Secret.
                            type: string
                          resource:
                            default: ''
                            description: The resource, such as `service:haproxy`.
                            type: string
                          rule:
                            description: The entry as written in the spec, if that differs from `resource`.
                            type: string
                          since:
                            description: The time since which the node has reported this change without a break.
                            format: date-time
                            type: string
                          wanted:
                            description: What the host should have instead.
                            type: string
                        type: object
                      type: array
                    resources:
                      description: The resources that are not Ready, with causes before the resources that they block. Ready resources that have a remark come last.
                      items:
                        description: A resource or health check that is not Ready, or that has a remark.
                        properties:
                          attempts:
                            description: The number of failures in a row.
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
                            description: The latest time at which the resource is tried again.
                            format: date-time
                            type: string
                          output:
                            description: The end of the failed command's output. Left out if the resource uses a Secret.
                            type: string
                          ready:
                            description: True if the resource is Ready, and this entry is only a remark.
                            type: boolean
                          reason:
                            default: ''
                            description: A fixed word for the cause. The troubleshooting guide lists them all.
                            type: string
                          resource:
                            default: ''
                            description: The resource, such as `file:/etc/motd` or `healthCheck:http`.
                            type: string
                        type: object
                      type: array
                    revision:
                      description: The revision of the assignment.
                      type: string
                    skipped:
                      description: The entries that `when` skips on this node, as written. In Enforce, only assertions are listed.
                      items:
                        type: string
                      type: array
                  type: object
                type: array
              history:
                description: The latest changes and repairs, oldest first, with a line of JSON for each. `kubectl hostconfig history --node` shows them. The host's journal has the full history.
                type: string
              hook:
                description: The result of the hook that the spec has asked the node to run.
                properties:
                  failure:
                    description: Why the run has failed. Left out if it has succeeded.
                    type: string
                  id:
                    default: ''
                    description: The id of the run.
                    type: string
                type: object
              moreConfigs:
                description: The reports that don't fit in `configs` within the size limit, as a JSON list in gzip and base64.
                type: string
              observedGeneration:
                default: 0
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              omitted:
                description: How many entries were left out of all lists together, to keep the status small.
                format: int64
                maximum: 4294967295
                minimum: 0.0
                type: integer
              omittedRetained:
                description: How many entries were left out of `retained`.
                format: int64
                maximum: 4294967295
                minimum: 0.0
                type: integer
              platform:
                description: Facts about the host, which the agent collected when it started.
                properties:
                  arch:
                    default: ''
                    description: '`amd64` or `arm64`.'
                    type: string
                  container:
                    default: false
                    description: Whether the node is a container, and so shares a kernel with its host.
                    type: boolean
                  etcLasts:
                    default: false
                    description: Whether changes in /etc survive a reboot.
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
                    description: 'The package manager, if the host has one: `apt`, `dnf` or `dnf5`.'
                    type: string
                  releaseLocked:
                    description: Whether the package manager was locked to a release that gets no updates, when the agent started.
                    type: boolean
                  security:
                    description: 'The security module, if one is enabled: `AppArmor`, `SELinux` or `SELinux (permissive)`.'
                    type: string
                  stateLasts:
                    default: false
                    description: Whether the agent's state directory survives a reboot.
                    type: boolean
                  systemd:
                    description: 'How the agent reaches systemd, if systemd runs: `DBus` or `PrivateSocket`.'
                    type: string
                type: object
              repairs:
                description: The latest repairs of drift, oldest first.
                items:
                  description: A repair of drift.
                  properties:
                    action:
                      description: What was done.
                      type: string
                    config:
                      description: The config that declares the resource.
                      type: string
                    resource:
                      description: The resource, such as `file:/etc/motd`.
                      type: string
                    sequence:
                      description: The number of the repair on this node, from 1.
                      format: int64
                      minimum: 0.0
                      type: integer
                    time:
                      description: When the change was made.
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
                description: Resources that configs have left on the host, and that no config manages now.
                items:
                  description: A resource that was left on the host.
                  properties:
                    config:
                      default: ''
                      description: The config that last managed the resource.
                      type: string
                    message:
                      description: Why Revert left the resource on the host, if Revert was tried.
                      type: string
                    resource:
                      default: ''
                      description: The resource, such as `package:haproxy`.
                      type: string
                  type: object
                type: array
              summary:
                default: ''
                description: The numbers of Ready and assigned configs, such as `2/3`.
                type: string
              updates:
                description: A report for each finished scan for updates. `kubectl hostconfig updates` shows them.
                items:
                  description: The updates that are pending on a node, according to the package index of its last scan.
                  properties:
                    config:
                      default: ''
                      description: The HostConfig's name.
                      type: string
                    id:
                      default: ''
                      description: The id of the scan that this report is about.
                      type: string
                    packages:
                      description: A line for each package, with its name, its installed version or `-`, the new version, and any reason why patching skips it.
                      type: string
                    platform:
                      default: ''
                      description: The OS release and architecture, such as `debian 12 amd64`.
                      type: string
                    problem:
                      description: Why the list may be incomplete, for example because a repository can't be reached.
                      type: string
                    reboot:
                      description: Why the host needs a reboot, if it does.
                      type: string
                    stale:
                      description: The services that still use a program or a library that has been replaced.
                      items:
                        type: string
                      type: array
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
