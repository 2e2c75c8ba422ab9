import * as flink from "@pulumi/flink";
import * as pulumi from "@pulumi/pulumi";

const config = new pulumi.Config();

const application = new flink.JarApplication("application", { name: "orders" });

const version = new flink.JarApplicationVersion("version", {
  applicationId: application.applicationId,
  source: config.get("jar") ?? "target/orders.jar",
});

const deployment = new flink.JarApplicationDeployment("deployment", {
  applicationId: application.applicationId,
  versionId: version.applicationVersionId,
  programArgs: config.getObject<string[]>("programArgs"),
  savepointDirectory: config.require("savepointDirectory"),
});

export const jobId = deployment.jobId;
export const webUrl = deployment.webUrl;
