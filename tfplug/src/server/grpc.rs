//! Async functions as gRPC methods.

use std::task::{Context, Poll};

use futures::{FutureExt, stream};
use prost::Message;
use tonic::codegen::{Service, http};
use tonic::server::Grpc;
use tonic::{Request, Response, Status};
use tonic_prost::ProstCodec;

/// What Terraform's Go libraries allow. tonic's own limit, 4 MiB, is less than a large state.
const MESSAGE_LIMIT: usize = 256 << 20;

pub type HttpRequest = http::Request<tonic::body::Body>;
pub type HttpResponse = http::Response<tonic::body::Body>;

pub async fn unary<Q, A, F>(request: HttpRequest, method: impl FnOnce(Q) -> F + Send + 'static) -> HttpResponse
where
    Q: Message + Default + 'static,
    A: Message + 'static,
    F: Future<Output = A> + Send + 'static,
{
    // On the wire, a single answer is a stream of one.
    streaming(request, |request| method(request).map(|answer| vec![answer])).await
}

pub async fn streaming<Q, A, F>(request: HttpRequest, method: impl FnOnce(Q) -> F + Send + 'static) -> HttpResponse
where
    Q: Message + Default + 'static,
    A: Message + 'static,
    F: Future<Output = Vec<A>> + Send + 'static,
{
    let mut method = Some(method);
    let service = ServiceFn(move |request: Request<Q>| {
        // A task of its own, because tonic drops a call's future when the connection closes.
        let task = method.take().map(|method| tokio::spawn(method(request.into_inner())));
        async move {
            // The one status that every client, Pulumi's bridge included, takes for a failure.
            let lost = || Status::unavailable("the provider could not finish the call");
            let answers = task.ok_or_else(lost)?.await.map_err(|_| lost())?;
            Ok::<_, Status>(Response::new(stream::iter(answers.into_iter().map(Ok))))
        }
    });
    let mut grpc = Grpc::new(ProstCodec::<A, Q>::default()).max_decoding_message_size(MESSAGE_LIMIT);
    grpc.server_streaming(service, request).await
}

pub fn unimplemented() -> HttpResponse {
    Status::unimplemented("").into_http()
}

/// An async function as a service.
#[derive(Clone)]
pub struct ServiceFn<F>(pub F);

impl<Q, A, E, R: Future<Output = Result<A, E>>, F: FnMut(Q) -> R> Service<Q> for ServiceFn<F> {
    type Response = A;
    type Error = E;
    type Future = R;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), E>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Q) -> R {
        self.0(request)
    }
}
