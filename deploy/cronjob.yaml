# Every night at 02:30, on the threads of one pod. A pod that is retried resumes from the work directory.
apiVersion: v1
kind: ConfigMap
metadata:
  name: mesograph-nightly
data:
  job.toml: |
    job = "communities"
    input = "s3://my-bucket/events"
    output = "s3://my-bucket/communities/{date}"

    [options]
    time = "sent_at"
    since = "{date-30d}"
    until = "{date}"
    previous = "latest"

    [cluster]
    threads = 4
    work_dir = "s3://my-bucket/work/{date}"
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: mesograph-nightly
spec:
  schedule: "30 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      podFailurePolicy:
        rules:
          - action: FailJob # wrong input or options: another try would end the same way
            onExitCodes: {operator: In, values: [2]}
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: mesograph
              image: my-registry/mesograph:0.2.0
              args: [mesograph, run, /job/job.toml]
              envFrom:
                - secretRef: {name: s3-credentials}
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {memory: 16Gi}
              volumeMounts:
                - {name: job, mountPath: /job, readOnly: true}
          volumes:
            - name: job
              configMap: {name: mesograph-nightly}
