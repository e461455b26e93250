//! Writes one value as JSON or YAML, in bounded pieces.

use std::io;

use pinch_value::json::{self, Writer};
use pinch_value::limits::PIECE_BYTES as STRING_PIECE_BYTES;
use pinch_value::{Builder, Sink, Token, Value};

use crate::limits::{BLOCK_YAML_BYTES, PIECE_BYTES};
use crate::{Body, Outlet, Response, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    pub const ALL: [Self; 2] = [Self::Json, Self::Yaml];

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Yaml => "application/x-yaml",
        }
    }

    /// An answer that is known to be small.
    pub fn respond(self, value: impl Into<Value>) -> Response {
        let text = match self {
            Self::Json => json::to_string(&value.into(), &json::Style::default()),
            Self::Yaml => block_yaml(&value.into()),
        };
        Response::new(self.media_type(), text)
    }

    /// An answer of any size.
    pub async fn stream(
        self,
        write: impl AsyncFnOnce(&mut Document) -> Result<()> + 'static,
    ) -> Result<Response> {
        let body = Body::produce(async move |outlet| {
            let mut document = Document::new(self, outlet);
            write(&mut document).await?;
            document.finish();
            Ok(())
        });
        Ok(Response::new(self.media_type(), body.await?))
    }
}

fn block_yaml(value: &Value) -> String {
    pinch_yaml::dump(value, &pinch_yaml::Style::default())
}

/// Takes tokens as a [`Sink`], which never fails. Between them the writer must call [`Self::flush`].
pub struct Document {
    /// JSON is also YAML, which is how a long answer in YAML is written.
    json: Writer<Vec<u8>>,
    /// The value so far, while it may still be written as block YAML.
    whole: Option<Builder>,
    outlet: Outlet,
}

impl Document {
    fn new(format: Format, outlet: Outlet) -> Self {
        // YAML does not allow every character that JSON does, but it has the same escapes.
        let style = json::Style { ensure_ascii: format == Format::Yaml, ..json::Style::default() };
        let whole = (format == Format::Yaml).then(|| Builder::new(8 * BLOCK_YAML_BYTES));
        Self { json: Writer::new(Vec::new(), &style), whole, outlet }
    }

    pub fn put(&mut self, token: Token<'_>) {
        // Writing to memory cannot fail.
        let _ = self.json.token(token);
        if self.whole.as_mut().is_some_and(|whole| whole.token(token).is_err()) {
            self.whole = None;
        }
    }

    pub fn key(&mut self, key: &str) {
        let _ = self.text(key);
    }

    /// Sends what has been written if that makes a piece, and waits for the client to take it.
    pub async fn flush(&mut self) {
        let most = if self.whole.is_some() { BLOCK_YAML_BYTES } else { PIECE_BYTES };
        if self.json.writer().len() >= most {
            self.whole = None;
            self.outlet.send(std::mem::take(self.json.writer())).await;
            // A client that keeps up must not have the thread to itself.
            smol::future::yield_now().await;
        }
    }

    pub async fn value(&mut self, value: &Value) {
        let mut open: Vec<Box<dyn Iterator<Item = &Value>>> = vec![Box::new([value].into_iter())];
        while let Some(items) = open.last_mut() {
            match items.next() {
                Some(Value::List(items)) => {
                    self.put(Token::List);
                    open.push(Box::new(items.iter()));
                }
                Some(Value::Map(map)) => {
                    self.put(Token::Map);
                    open.push(Box::new(map.iter().flat_map(|(key, value)| [key, value])));
                }
                Some(Value::Str(text)) if text.len() > PIECE_BYTES => {
                    for piece in text.as_bytes().chunks(STRING_PIECE_BYTES) {
                        self.put(Token::Piece(piece));
                        self.flush().await;
                    }
                    self.put(Token::Text(b""));
                }
                Some(scalar) => drop(scalar.emit(self)),
                None => {
                    open.pop();
                    if !open.is_empty() {
                        self.put(Token::End);
                    }
                }
            }
            self.flush().await;
        }
    }

    fn finish(self) {
        match self.whole.map(Builder::finish) {
            Some(Ok(whole)) => self.outlet.end(block_yaml(&whole)),
            _ => self.outlet.end(self.json.into_inner()),
        }
    }
}

impl Sink for Document {
    fn token(&mut self, token: Token<'_>) -> io::Result<()> {
        self.put(token);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::pin::Pin;

    use hyper::body::Body as _;
    use pinch_value::map;

    use super::*;

    fn pieces(format: Format, value: Value) -> Vec<Vec<u8>> {
        smol::block_on(async {
            let write = async move |document: &mut Document| {
                document.value(&value).await;
                Ok(())
            };
            let (mut body, mut pieces) = (format.stream(write).await.unwrap().body, Vec::new());
            while let Some(frame) = poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)).await {
                pieces.push(frame.unwrap().into_data().unwrap().to_vec());
            }
            pieces
        })
    }

    #[test]
    fn a_long_answer_comes_in_bounded_pieces_and_reads_the_same_in_both_formats() {
        let value: Value =
            map! { "a" => "é€\u{7f}\u{85}😀".repeat(150_000), "b" => vec![1; 50_000], "c" => 1.5 }
                .into();
        let json = pieces(Format::Json, value.clone());
        assert!(json.len() > 10 && json.iter().all(|piece| piece.len() < 4 * PIECE_BYTES));
        assert!(json::parse(str::from_utf8(&json.concat()).unwrap()).unwrap() == value);
        let yaml = pieces(Format::Yaml, value.clone()).concat();
        assert!(pinch_yaml::load(str::from_utf8(&yaml).unwrap()).is_ok_and(|read| read == value));
    }

    #[test]
    fn a_short_answer_in_yaml_is_in_block_style() {
        let value = map! { "return" => vec![map! { "web1" => true }] };
        assert_eq!(pieces(Format::Yaml, value.into()), [b"return:\n- web1: true\n"]);
    }
}
