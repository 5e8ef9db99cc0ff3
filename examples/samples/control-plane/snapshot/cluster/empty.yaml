# Kinds of which the cluster has none.
{apiVersion: apps/v1, kind: DeploymentList, items: []}
---
{apiVersion: apps/v1, kind: StatefulSetList, items: []}
---
{apiVersion: batch/v1, kind: CronJobList, items: []}
---
{apiVersion: policy/v1, kind: PodDisruptionBudgetList, items: []}
---
{apiVersion: v1, kind: PersistentVolumeList, items: []}
---
{apiVersion: v1, kind: PersistentVolumeClaimList, items: []}
