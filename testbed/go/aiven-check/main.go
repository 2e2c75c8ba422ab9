// Command aiven-check drives the stand-in with Aiven's own client, and fails at the first surprise.
//
//	aiven-check URL TOKEN PROJECT SERVICE JAR [JOB ARGUMENT...]
package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"slices"
	"time"

	aiven "github.com/aiven/go-client-codegen"
	applications "github.com/aiven/go-client-codegen/handler/flinkjarapplication"
	deployments "github.com/aiven/go-client-codegen/handler/flinkjarapplicationdeployment"
	versions "github.com/aiven/go-client-codegen/handler/flinkjarapplicationversion"
	"github.com/aiven/go-client-codegen/handler/service"
)

type check struct {
	aiven.Client
	ctx                           context.Context
	project, service, application string
}

func main() {
	url, token, jar, arguments := os.Args[1], os.Args[2], must(os.ReadFile(os.Args[5])), os.Args[6:]
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	connect := func(token string) aiven.Client {
		return must(aiven.NewClient(aiven.HostOpt(url), aiven.TokenOpt(token), aiven.RetryMaxOpt(0)))
	}
	c := check{Client: connect(token), ctx: ctx, project: os.Args[3], service: os.Args[4]}

	_, err := connect("wrong").ServiceFlinkListJarApplications(ctx, c.project, c.service)
	expect(status(err) == 403, "a wrong token is refused", err)
	state := must(c.ServiceGet(ctx, c.project, c.service)).State
	expect(state == service.ServiceStateTypeRunning, "the service runs", state)

	c.createApplication()
	rejected := c.upload([]byte("not a jar"))
	expect(rejected.FileInfo.FileStatus == versions.FileStatusTypeFailed, "junk is rejected", rejected.FileInfo)
	expect(rejected.FileInfo.VerifyErrorCode != 0, "a rejection has a code", rejected.FileInfo)
	version := c.upload(jar)
	expect(*version.FileInfo.FileSha256 == checksum(jar) && version.FileInfo.Url == nil, "the jar is ready", version.FileInfo)
	c.upgrade(version.Id, arguments)

	_, err = c.ServiceFlinkDeleteJarApplication(ctx, c.project, c.service, c.application)
	expect(status(err) == 417, "the history keeps its application", err)
	c.clearHistory()
	for _, id := range []string{rejected.Id, version.Id} {
		must(c.ServiceFlinkDeleteJarApplicationVersion(ctx, c.project, c.service, c.application, id))
	}
	must(c.ServiceFlinkDeleteJarApplication(ctx, c.project, c.service, c.application))
	_, err = c.ServiceFlinkGetJarApplication(ctx, c.project, c.service, c.application)
	expect(aiven.IsNotFound(err), "the application is gone", err)
}

func (c *check) createApplication() {
	create := applications.ServiceFlinkCreateJarApplicationIn{Name: "draft"}
	c.application = must(c.ServiceFlinkCreateJarApplication(c.ctx, c.project, c.service, &create)).Id
	rename := applications.ServiceFlinkUpdateJarApplicationIn{Name: "go-client"}
	must(c.ServiceFlinkUpdateJarApplication(c.ctx, c.project, c.service, c.application, &rename))
	listed := must(c.ServiceFlinkListJarApplications(c.ctx, c.project, c.service))
	expect(len(listed) == 1 && listed[0].Name == rename.Name, "the application is listed by its new name", listed)
}

func (c *check) upload(jar []byte) (version *versions.ServiceFlinkGetJarApplicationVersionOut) {
	created := must(c.ServiceFlinkCreateJarApplicationVersion(c.ctx, c.project, c.service, c.application))
	put := must(http.NewRequestWithContext(c.ctx, http.MethodPut, *created.FileInfo.Url, bytes.NewReader(jar)))
	put.Header.Set("Content-Type", "application/java-archive")
	put.Header.Set("Content-SHA256", checksum(jar))
	answer := must(http.DefaultClient.Do(put))
	defer answer.Body.Close()
	expect(answer.StatusCode == 200 && answer.ContentLength == 0, "the bucket takes the file", answer.Status)
	until(func() bool {
		var err error
		version, err = c.ServiceFlinkGetJarApplicationVersion(c.ctx, c.project, c.service, c.application, created.Id)
		return status(err) != 409 && must(version, err).FileInfo.FileStatus != versions.FileStatusTypeInitial
	})
	return version
}

// upgrade starts a job, stops it with a savepoint, resumes from that, and cancels.
func (c *check) upgrade(version string, arguments []string) {
	request := deployments.ServiceFlinkCreateJarApplicationDeploymentIn{VersionId: version, ProgramArgs: &arguments}
	first := must(c.ServiceFlinkCreateJarApplicationDeployment(c.ctx, c.project, c.service, c.application, &request)).Id
	running := c.await(first, "RUNNING")
	expect(running.JobId != nil && slices.Equal(running.ProgramArgs, arguments), "the job has its arguments", running)
	shown := must(c.ServiceFlinkGetJarApplication(c.ctx, c.project, c.service, c.application))
	expect(shown.CurrentDeployment.Id == first && len(shown.ApplicationVersions) == 2, "the application shows it", shown)

	must(c.ServiceFlinkStopJarApplicationDeployment(c.ctx, c.project, c.service, c.application, first))
	until(func() bool {
		request.StartingSavepoint = c.await(first, "FINISHED").LastSavepoint
		return request.StartingSavepoint != nil
	})
	second := must(c.ServiceFlinkCreateJarApplicationDeployment(c.ctx, c.project, c.service, c.application, &request)).Id
	c.await(second, "RUNNING")
	must(c.ServiceFlinkCancelJarApplicationDeployment(c.ctx, c.project, c.service, c.application, second))
	c.await(second, "CANCELED")
}

func (c *check) await(id string, wanted string) (seen *deployments.ServiceFlinkGetJarApplicationDeploymentOut) {
	until(func() bool {
		seen = must(c.ServiceFlinkGetJarApplicationDeployment(c.ctx, c.project, c.service, c.application, id))
		expect(seen.Status != "FAILED", "the job does not fail", seen)
		return string(seen.Status) == wanted
	})
	return seen
}

func (c *check) clearHistory() {
	history := func() []deployments.DeploymentOut {
		return must(c.ServiceFlinkListJarApplicationDeployments(c.ctx, c.project, c.service, c.application))
	}
	records := history()
	expect(len(records) == 2, "ended deployments stay in the history", records)
	for _, record := range records {
		must(c.ServiceFlinkDeleteJarApplicationDeployment(c.ctx, c.project, c.service, c.application, record.Id))
	}
	until(func() bool { return len(history()) == 0 })
}

func until(done func() bool) {
	for !done() {
		time.Sleep(20 * time.Millisecond)
	}
}

func checksum(data []byte) string {
	return fmt.Sprintf("%x", sha256.Sum256(data))
}

func status(err error) int {
	var refusal aiven.Error
	errors.As(err, &refusal)
	return refusal.Status
}

func expect(holds bool, what string, seen any) {
	if !holds {
		log.Fatalf("expected that %s, but saw %+v", what, seen)
	}
}

func must[T any](value T, err error) T {
	expect(err == nil, "the call succeeds", err)
	return value
}
