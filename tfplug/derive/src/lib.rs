//! The derive macro of `tfplug`, which documents it.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Attribute, Data, DeriveInput, Error, Expr, ExprLit, Field, Fields, Lit, LitStr, Meta, Result, Token};

/// Each is a method of `tfplug::schema::Declaration`.
const FLAGS: [&str; 9] = [
    "required",
    "optional",
    "computed",
    "sensitive",
    "forces_replacement",
    "stable",
    "identity",
    "optional_identity",
    "block",
];

/// Implements `tfplug::Model` for a struct with named fields.
#[proc_macro_derive(Model, attributes(tf))]
pub fn derive_model(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    syn::parse(input).and_then(|input| expand(&input)).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(input: &DeriveInput) -> Result<TokenStream> {
    let Data::Struct(syn::DataStruct { fields: Fields::Named(fields), .. }) = &input.data else {
        return Err(Error::new(input.ident.span(), "a model is a struct with named fields"));
    };
    let (mut declarations, mut reads, mut writes) = (Vec::new(), Vec::new(), Vec::new());
    for field in &fields.named {
        let Field { ident, ty, .. } = field;
        let options = Options::parse(field)?;
        if options.flatten {
            declarations.push(quote!(attributes.extend(<#ty as ::tfplug::Model>::declare());));
            reads.push(quote!(#ident: ::tfplug::Model::read_fields(fields)?));
            writes.push(quote!(::tfplug::Model::write_fields(&self.#ident, fields);));
        } else {
            let (name, calls, description) = (options.name, options.calls, documentation(&field.attrs));
            declarations.push(quote! {
                attributes.push(<#ty>::declare(#name, #description) #(#calls)* .finish());
            });
            reads.push(quote!(#ident: ::tfplug::schema::read_field(fields, #name)?));
            writes.push(quote!(fields.insert(#name.to_owned(), ::tfplug::schema::Typed::to_dynamic(&self.#ident));));
        }
    }
    let (ident, description) = (&input.ident, documentation(&input.attrs));
    let (impl_generics, type_generics, where_clause) = input.generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        impl #impl_generics ::tfplug::Model for #ident #type_generics #where_clause {
            const DESCRIPTION: &'static str = #description;

            fn declare() -> ::std::vec::Vec<::tfplug::schema::Attribute> {
                let mut attributes = ::std::vec::Vec::new();
                #(#declarations)*
                attributes
            }

            fn read_fields(
                fields: &::tfplug::schema::Fields,
            ) -> ::std::result::Result<Self, ::tfplug::schema::Mismatch> {
                ::std::result::Result::Ok(Self { #(#reads),* })
            }

            fn write_fields(&self, fields: &mut ::tfplug::schema::Fields) {
                #(#writes)*
            }
        }
    })
}

/// What the `#[tf(...)]` attributes of one field say.
struct Options {
    name: String,
    flatten: bool,
    calls: Vec<TokenStream>,
}

impl Options {
    fn parse(field: &Field) -> Result<Self> {
        let mut name = field.ident.as_ref().map(|ident| ident.unraw().to_string()).unwrap_or_default();
        let (mut words, mut calls) = (Vec::new(), Vec::new());
        for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("tf")) {
            attribute.parse_nested_meta(|meta| {
                let ident = meta.path.require_ident()?;
                let word = ident.to_string();
                match word.as_str() {
                    "flatten" => {}
                    "name" => name = meta.value()?.parse::<LitStr>()?.value(),
                    "default" => {
                        let value: Expr = meta.value()?.parse()?;
                        calls.push(quote_spanned!(value.span()=> .default(#value)));
                    }
                    "validate" => {
                        let list;
                        syn::parenthesized!(list in meta.input);
                        for validator in Punctuated::<Expr, Token![,]>::parse_terminated(&list)? {
                            calls.push(quote!(.validate({
                                #[allow(unused_imports)]
                                use ::tfplug::validators::*;
                                #validator
                            })));
                        }
                    }
                    flag if FLAGS.contains(&flag) => calls.push(quote!(.#ident())),
                    _ => {
                        let flags = FLAGS.join(", ");
                        return Err(meta.error(format!("expected {flags}, default, validate, name or flatten")));
                    }
                }
                words.push(word);
                Ok(())
            })?;
        }
        match contradiction(&words) {
            Some(message) => Err(Error::new(field.ident.span(), message)),
            None => Ok(Self { name, flatten: words == ["flatten"], calls }),
        }
    }
}

fn contradiction(words: &[String]) -> Option<&'static str> {
    let any = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&word.as_str()));
    if any(&["flatten"]) {
        (words.len() > 1).then_some("`flatten` takes no other option")
    } else if !any(&["required", "optional", "computed", "default", "block"]) {
        Some("add #[tf(...)] with `required`, `optional`, `computed`, `default = ...`, `block` or `flatten`")
    } else if any(&["required"]) && any(&["optional", "computed", "default"]) {
        Some("a `required` attribute cannot be `optional` or `computed`, or have a default")
    } else if any(&["block"]) && any(&["required", "computed", "default", "sensitive"]) {
        Some("a `block` cannot be `required`, `computed` or `sensitive`, or have a default")
    } else if any(&["stable"]) && !any(&["computed"]) {
        Some("only a `computed` attribute can be `stable`")
    } else if any(&["sensitive"]) && any(&["identity", "optional_identity"]) {
        Some("an identity is shown in the clear, so it cannot be `sensitive`")
    } else {
        None
    }
}

/// The doc comment as Markdown, with each paragraph and each list item on one line.
fn documentation(attributes: &[Attribute]) -> String {
    let mut text = String::new();
    let mut after_blank = false;
    for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("doc")) {
        let Meta::NameValue(pair) = &attribute.meta else { continue };
        let Expr::Lit(ExprLit { lit: Lit::Str(comment), .. }) = &pair.value else { continue };
        for line in comment.value().split('\n').map(str::trim) {
            if !line.is_empty() && !text.is_empty() {
                text += match (after_blank, line.starts_with("- ")) {
                    (true, _) => "\n\n",
                    (false, true) => "\n",
                    (false, false) => " ",
                };
            }
            text += line;
            after_blank = line.is_empty();
        }
    }
    text
}
