package testserver

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// The login of an S3 server, and the bucket that it starts with.
const (
	S3Key    = "test-key"
	S3Secret = "test-secret"
	Bucket   = "backups"
)

// An S3 is a MinIO server on loopback, with a client of it.
type S3 struct {
	minio.Core
	URL string
	cmd *exec.Cmd
}

// StartS3 starts the minio that "make servers" installs, or skips or fails the test as [Require] does.
// It points the environment at that server alone, so the test cannot be a parallel one.
func StartS3(t *testing.T) *S3 {
	t.Helper()
	s, err := LaunchS3(t.TempDir())
	if errors.Is(err, fs.ErrNotExist) && os.Getenv("RDBTOOL_REQUIRE_SERVERS") == "" {
		t.Skipf("MinIO is %v", ErrNotInstalled)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Stop)
	UseS3(t, s.URL)
	return s
}

// LaunchS3 starts a server that keeps its files in dir.
func LaunchS3(dir string) (*S3, error) {
	root, _ := ModuleRoot() // the program is then not found
	program := filepath.Join(cmp.Or(os.Getenv("RDBTOOL_SERVERS"), filepath.Join(root, ".servers")), "minio", "bin", "minio")
	port, err := claimPort()
	if err != nil {
		return nil, err
	}
	address := "127.0.0.1:" + port
	s := &S3{URL: "http://" + address, cmd: exec.Command(program, "server", "--quiet", "--address", address, filepath.Join(dir, "data"))}
	s.cmd.Env = []string{"HOME=" + dir, "MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_ROOT_USER=" + S3Key, "MINIO_ROOT_PASSWORD=" + S3Secret}
	s.cmd.SysProcAttr = dieWithParent()
	s.Client, err = minio.New(address, &minio.Options{
		Creds: credentials.NewStaticV4(S3Key, S3Secret, ""), Region: "us-east-1", Transport: &http.Transport{}, MaxRetries: 1,
	})
	if err == nil {
		err = s.cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	for giveUp := time.Now().Add(time.Minute); time.Now().Before(giveUp); time.Sleep(10 * time.Millisecond) {
		if err = s.MakeBucket(context.Background(), Bucket, minio.MakeBucketOptions{}); err == nil {
			return s, nil
		}
	}
	s.Stop()
	return nil, fmt.Errorf("MinIO did not start: %w", err)
}

// Stop ends the server.
func (s *S3) Stop() { _, _ = s.cmd.Process.Kill(), s.cmd.Wait() }

// UseInProcess is [UseS3] for a program that is no test.
func (s *S3) UseInProcess() { setAWS(setenv, s.URL) }

// UseS3 replaces every AWS setting of the environment, so that nothing but the endpoint can be reached.
func UseS3(t *testing.T, endpoint string) { setAWS(t.Setenv, endpoint) }

// KeepFromAWS is for TestMain. A test that names a bucket and sets no endpoint is then refused, before any connection.
func KeepFromAWS() { setAWS(setenv, "none") }

func setenv(name, value string) { _ = os.Setenv(name, value) } // the names are valid

func setAWS(set func(name, value string), endpoint string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			set(name, "")
		}
	}
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": endpoint, "AWS_REGION": "us-east-1", "AWS_ACCESS_KEY_ID": S3Key, "AWS_SECRET_ACCESS_KEY": S3Secret,
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_EC2_METADATA_SERVICE_ENDPOINT": endpoint,
	} {
		set(name, value)
	}
}

// Put stores an object in the bucket, and returns its URL.
func (s *S3) Put(t testing.TB, key string, data []byte) string {
	t.Helper()
	if _, err := s.PutObject(t.Context(), Bucket, key, bytes.NewReader(data), int64(len(data)), "", "", minio.PutObjectOptions{DisableContentSha256: true}); err != nil {
		t.Fatal(err)
	}
	return "s3://" + Bucket + "/" + key
}

// Get returns an object of the bucket.
func (s *S3) Get(t testing.TB, key string) []byte {
	t.Helper()
	body, _, _, err := s.GetObject(t.Context(), Bucket, key, minio.GetObjectOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = body.Close() }()
	data, err := io.ReadAll(body)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Keys returns the keys under a prefix, without that.
func (s *S3) Keys(t testing.TB, prefix string) (keys []string) {
	t.Helper()
	for info := range s.ListObjectsIter(t.Context(), Bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		if info.Err != nil {
			t.Fatal(info.Err)
		}
		keys = append(keys, strings.TrimPrefix(info.Key, prefix))
	}
	return keys
}

// Unfinished counts the multipart uploads to a key.
func (s *S3) Unfinished(t testing.TB, key string) int {
	t.Helper()
	list, err := s.ListMultipartUploads(t.Context(), Bucket, key, "", "", "", 100)
	if err != nil {
		t.Fatal(err)
	}
	return len(list.Uploads)
}
